# Lets FetchContent and add_subdirectory use this archive. It gives ritenta::ritenta (shared) and ritenta::static.
cmake_minimum_required(VERSION 3.16)
include("${CMAKE_CURRENT_LIST_DIR}/lib/cmake/ritenta/ritenta-config.cmake")
