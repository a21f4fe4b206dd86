# Gives the targets ritenta::ritenta (shared) and ritenta::static, wherever the archive was unpacked.
if(TARGET ritenta::ritenta)
  return()
endif()
get_filename_component(_ritenta_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(ritenta::ritenta SHARED IMPORTED GLOBAL)
set_target_properties(ritenta::ritenta PROPERTIES
  IMPORTED_LOCATION "${_ritenta_prefix}/lib/@SHARED@"
  INTERFACE_INCLUDE_DIRECTORIES "${_ritenta_prefix}/include")
if(WIN32)
  set_target_properties(ritenta::ritenta PROPERTIES IMPORTED_IMPLIB "${_ritenta_prefix}/lib/ritenta.dll.lib")
endif()

add_library(ritenta::static STATIC IMPORTED GLOBAL)
set_target_properties(ritenta::static PROPERTIES
  IMPORTED_LOCATION "${_ritenta_prefix}/lib/@STATIC@"
  INTERFACE_INCLUDE_DIRECTORIES "${_ritenta_prefix}/include"
  INTERFACE_LINK_LIBRARIES "@SYSTEM_LIST@")

unset(_ritenta_prefix)
