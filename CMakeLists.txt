cmake_minimum_required(VERSION 3.20)
project(frazil VERSION 0.3.1 LANGUAGES C)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Assertions guard people's data, so every build type keeps them.
set(CMAKE_C_FLAGS_RELEASE "-O2 -ftree-vectorize")
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -ftree-vectorize -g")
set(CMAKE_C_FLAGS_DEBUG "-O1 -g")

option(FRAZIL_TESTS "Build the unit tests and the tools that tests run" OFF)
option(FRAZIL_FUZZ "Build the fuzzers, which needs clang" OFF)
option(FRAZIL_WERROR "Treat warnings as errors" OFF)
set(FRAZIL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wstrict-prototypes
                    -Wmissing-prototypes -fno-omit-frame-pointer)
add_compile_definitions(_GNU_SOURCE FRAZIL_VERSION="${PROJECT_VERSION}")
if(FRAZIL_WERROR)
  add_compile_options(-Werror)
endif()
if(FRAZIL_SANITIZE)
  add_compile_options(-fsanitize=${FRAZIL_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${FRAZIL_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(DEPS REQUIRED IMPORTED_TARGET
                  libmicrohttpd gnutls libcurl>=7.85 jansson sqlite3 libpq libcrypto libxxhash expat yajl
                  rdkafka libzstd zlib snappy liblz4 libbrotlidec libbrotlienc)
# Debian's CRoaring and libcsv have no pkg-config file.
find_library(ROARING_LIBRARY roaring REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)

# Sets `bytes` to a file's contents as the items of a C array.
function(read_as_bytes file bytes)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," items "${hex}")
  set(${bytes} "${items}" PARENT_SCOPE)
endfunction()

# The server carries its own API description, and the console.
read_as_bytes(openapi.yaml OPENAPI_BYTES)
file(GLOB CONSOLE_FILES CONFIGURE_DEPENDS clients/console/site/*)
foreach(file ${CONSOLE_FILES})
  get_filename_component(name ${file} NAME)
  file(SIZE ${file} size)
  read_as_bytes(${file} bytes)
  string(APPEND CONSOLE_ITEMS "{\"${name}\", {(const uint8_t[]){${bytes}}, ${size}}},\n")
endforeach()
file(CONFIGURE OUTPUT embedded.c @ONLY CONTENT [[
#include "api/console.h"
#include "api/health.h"
const uint8_t openapi_text[] = {@OPENAPI_BYTES@};
const size_t openapi_size = sizeof openapi_text;
const ConsoleFile console_files[] = {@CONSOLE_ITEMS@{0}};
]])

file(GLOB_RECURSE CORE_SOURCES CONFIGURE_DEPENDS base/*.c storage/*.c server/*.c api/*.c)
add_library(frazil_core STATIC ${CORE_SOURCES} ${PROJECT_BINARY_DIR}/embedded.c)
target_include_directories(frazil_core PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(frazil_core PUBLIC PkgConfig::DEPS ${ROARING_LIBRARY} ${CSV_LIBRARY}
                      Threads::Threads m)

file(GLOB CLI_SOURCES CONFIGURE_DEPENDS cli/*.c)
add_library(frazil_cli OBJECT ${CLI_SOURCES})
target_link_libraries(frazil_cli frazil_core)
add_executable(frazil)
target_link_libraries(frazil frazil_cli)
include(GNUInstallDirs)
install(TARGETS frazil COMPONENT program)
# The program writes these itself. Only when it is installed, so that a build need not run it.
install(CODE "
  execute_process(COMMAND $<TARGET_FILE:frazil> man OUTPUT_FILE ${PROJECT_BINARY_DIR}/frazil.1
                  COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND $<TARGET_FILE:frazil> completion bash
                  OUTPUT_FILE ${PROJECT_BINARY_DIR}/frazil.bash COMMAND_ERROR_IS_FATAL ANY)
" COMPONENT program)
install(FILES ${PROJECT_BINARY_DIR}/frazil.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1
        COMPONENT program)
install(FILES ${PROJECT_BINARY_DIR}/frazil.bash RENAME frazil
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT program)
include(deploy/debian/package.cmake)

if(FRAZIL_FUZZ)
  include(tests/fuzz/targets.cmake)
endif()

if(FRAZIL_TESTS)
  enable_testing()
  pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
  file(GLOB UNIT_TESTS CONFIGURE_DEPENDS tests/unit/*_test.c)
  foreach(source ${UNIT_TESTS})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} frazil_core PkgConfig::CMOCKA)
    add_test(NAME ${name} COMMAND ${name})
  endforeach()
  file(GLOB TEST_TOOLS CONFIGURE_DEPENDS tests/tools/*.c)
  foreach(source ${TEST_TOOLS})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_link_libraries(${name} frazil_core)
  endforeach()
  add_executable(frazil_faulty tests/faults/injector.c)
  target_link_libraries(frazil_faulty frazil_cli)
  target_link_options(frazil_faulty PRIVATE LINKER:--wrap=local_open,--wrap=sqlite_backend)
endif()
