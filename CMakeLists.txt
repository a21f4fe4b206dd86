# Lets FetchContent and add_subdirectory use this repository. It builds the C library for this machine with cargo, and
# gives the targets ritenta::ritenta (shared) and ritenta::static.
cmake_minimum_required(VERSION 3.16)
project(ritenta LANGUAGES C)

if(CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "This builds Ritenta only for the machine that it runs on. Use the archive for your target: see docs/c.md.")
endif()
find_program(RITENTA_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin")
if(NOT RITENTA_CARGO)
  message(FATAL_ERROR "Building Ritenta needs cargo. Install Rust, or use a built archive: see docs/c.md.")
endif()

# The build folder gets the layout of the archive, so the archive's own package file can describe it.
set(built "${CMAKE_CURRENT_BINARY_DIR}/cargo/release")
set(lib "${CMAKE_CURRENT_BINARY_DIR}/lib")
set(copy "${CMAKE_COMMAND}" -E copy_if_different)
if(WIN32)
  set(STATIC ritenta.lib)
  set(SHARED ritenta.dll)
  set(SYSTEM_LIST kernel32 ntdll userenv ws2_32 dbghelp)
  set(outputs ${STATIC} ${SHARED} ritenta.dll.lib)
  set(gather COMMAND ${copy} "${built}/${STATIC}" "${built}/${SHARED}" "${built}/ritenta.dll.lib" "${lib}")
elseif(APPLE)
  set(STATIC libritenta.a)
  set(SHARED libritenta.2.dylib)
  set(outputs ${STATIC} ${SHARED})
  set(gather COMMAND ${copy} "${built}/${STATIC}" "${lib}" COMMAND ${copy} "${built}/libritenta.dylib" "${lib}/${SHARED}")
else()
  set(STATIC libritenta.a)
  set(SHARED libritenta.so.2)
  set(SYSTEM_LIST -lutil -lrt -lpthread -lm -ldl)
  set(outputs ${STATIC} ${SHARED})
  set(gather
    COMMAND sh "${CMAKE_CURRENT_SOURCE_DIR}/bindings-c/packaging/prelink.sh" "${lib}/${STATIC}" "${built}/${STATIC}"
    COMMAND ${copy} "${built}/libritenta.so" "${lib}/${SHARED}")
endif()
list(TRANSFORM outputs PREPEND "${lib}/")

file(GLOB_RECURSE sources core/src/* core/Cargo.toml bindings-c/src/* bindings-c/Cargo.toml)
add_custom_command(
  OUTPUT ${outputs}
  COMMAND "${RITENTA_CARGO}" build --locked --release --package ritenta-c --target-dir "${CMAKE_CURRENT_BINARY_DIR}/cargo"
  ${gather}
  DEPENDS ${sources} Cargo.lock
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  COMMENT "Building Ritenta with cargo"
  VERBATIM)
add_custom_target(ritenta_libraries DEPENDS ${outputs})

file(COPY bindings-c/include DESTINATION "${CMAKE_CURRENT_BINARY_DIR}")
configure_file(bindings-c/packaging/ritenta-config.cmake "${lib}/cmake/ritenta/ritenta-config.cmake" @ONLY)
include("${lib}/cmake/ritenta/ritenta-config.cmake")
add_dependencies(ritenta::ritenta ritenta_libraries)
add_dependencies(ritenta::static ritenta_libraries)
