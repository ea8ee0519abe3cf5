# Builds netio with cargo, for FetchContent, add_subdirectory or `cmake --install`. It defines
# netio::netio, the shared library, and netio::static, as the installed package does.
cmake_minimum_required(VERSION 3.16)
project(netio LANGUAGES C)
include(GNUInstallDirs)

# This does not follow CMAKE_BUILD_TYPE, so that debugging a program does not slow its transport.
set(NETIO_CARGO_PROFILE release CACHE STRING "The cargo profile for netio: release or dev")
set(NETIO_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds netio")
option(NETIO_INSTALL "Install netio's libraries, headers and command" ON)

find_program(NETIO_CARGO cargo PATHS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
if(NOT NETIO_CARGO)
  message(FATAL_ERROR "netio is built with cargo. Install Rust, or set NETIO_CARGO to cargo's path.")
endif()

if(NETIO_CARGO_PROFILE STREQUAL "dev")
  set(built "${NETIO_CARGO_TARGET_DIR}/debug")
else()
  set(built "${NETIO_CARGO_TARGET_DIR}/${NETIO_CARGO_PROFILE}")
endif()
# The loader looks for the soname, which build.rs sets but cargo does not give to the file.
set(soname libnetio_c.so.0)
set(shared "${PROJECT_BINARY_DIR}/${soname}")
set(static "${PROJECT_BINARY_DIR}/libnetio_c.a")

# It runs in every build, and cargo decides whether there is anything to do.
add_custom_target(netio_cargo ALL
  COMMAND "${NETIO_CARGO}" build --locked -p netio-c -p netio-cli
          --profile "${NETIO_CARGO_PROFILE}" --target-dir "${NETIO_CARGO_TARGET_DIR}"
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}/libnetio_c.so" "${shared}"
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}/libnetio_c.a" "${static}"
  BYPRODUCTS "${shared}" "${static}"
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  COMMENT "Building netio with cargo"
  USES_TERMINAL VERBATIM)

add_library(netio::netio SHARED IMPORTED GLOBAL)
set_target_properties(netio::netio PROPERTIES
  IMPORTED_LOCATION "${shared}"
  IMPORTED_SONAME "${soname}"
  INTERFACE_INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/netio-c/include")
add_dependencies(netio::netio netio_cargo)

add_library(netio::static STATIC IMPORTED GLOBAL)
set_target_properties(netio::static PROPERTIES
  IMPORTED_LOCATION "${static}"
  INTERFACE_INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/netio-c/include"
  INTERFACE_LINK_LIBRARIES "pthread;dl;m;rt;util")
add_dependencies(netio::static netio_cargo)

if(NETIO_INSTALL)
  # The script wants the folder within the prefix, and packagers may give an absolute one.
  set(libdir "${CMAKE_INSTALL_LIBDIR}")
  if(IS_ABSOLUTE "${libdir}")
    file(RELATIVE_PATH libdir "${CMAKE_INSTALL_PREFIX}" "${libdir}")
  endif()
  install(CODE "
    execute_process(
      COMMAND [[${PROJECT_SOURCE_DIR}/netio-c/install]] --from [[${built}]] --libdir [[${libdir}]]
              --prefix \"\${CMAKE_INSTALL_PREFIX}/\"
      RESULT_VARIABLE netio_failure)
    if(netio_failure)
      message(FATAL_ERROR \"netio was not installed\")
    endif()")
endif()
