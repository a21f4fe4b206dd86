// Ritenta for libcurl 7.84 or later. Start with ritenta_curl_perform. Header-only, over the hosted libritenta.
// SPDX-License-Identifier: MIT OR Apache-2.0
#ifndef RITENTA_CURL_H
#define RITENTA_CURL_H

#include "ritenta/curl/perform.h"
#include "ritenta/curl/transfer.h"

#endif
