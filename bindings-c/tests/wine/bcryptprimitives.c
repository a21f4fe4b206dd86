// Rust's standard library takes its random bytes from this library of Windows 10, which Debian 12's Wine lacks.
// This one takes them from the older function that Wine has.
#include <windows.h>
// This header needs the types of the one above.
#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T length) { return RtlGenRandom(bytes, (ULONG)length); }
