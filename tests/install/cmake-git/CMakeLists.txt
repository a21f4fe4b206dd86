cmake_minimum_required(VERSION 3.16)
project(gemini C)

include(FetchContent)
FetchContent_Declare(ritenta GIT_REPOSITORY "${RITENTA_URL}" GIT_TAG main)
FetchContent_MakeAvailable(ritenta)
find_package(CURL 7.84 REQUIRED)

add_executable(gemini gemini.c)
target_link_libraries(gemini ritenta::static CURL::libcurl)
