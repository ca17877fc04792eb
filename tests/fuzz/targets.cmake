# The fuzzers, which scripts/fuzz builds and runs. Only the product reports its coverage.
# The depth of the stack is left out: it depends on where the stack starts, so runs would differ.
target_compile_options(frazil_core PRIVATE -fsanitize=fuzzer-no-link
                       -fno-sanitize-coverage=stack-depth)

set(HERE ${CMAKE_CURRENT_LIST_DIR})
add_library(fuzz_support OBJECT ${HERE}/fuzz.c ${HERE}/memory_store.c ${HERE}/rows.c
            ${HERE}/sample.c)
target_compile_definitions(fuzz_support PRIVATE FUZZ_FOLDER="${HERE}")
target_link_libraries(fuzz_support PUBLIC frazil_core)
target_link_options(fuzz_support PUBLIC LINKER:--wrap=getrandom,--wrap=clock_now_ms
                    LINKER:--wrap=parallel_for,--wrap=parallel_for_io,--wrap=decompress_append)
add_library(fuzz_driver OBJECT ${HERE}/driver.c)
target_link_libraries(fuzz_driver PUBLIC frazil_core)
target_link_options(fuzz_driver PUBLIC -fsanitize=fuzzer)

add_executable(write_files ${HERE}/write_files.c)
target_link_libraries(write_files fuzz_support)
add_custom_target(fuzzers DEPENDS write_files)

file(GLOB FUZZER_SOURCES CONFIGURE_DEPENDS ${HERE}/*_fuzzer.c)
foreach(source ${FUZZER_SOURCES})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} fuzz_support fuzz_driver)
  add_dependencies(fuzzers ${name})
endforeach()
target_link_options(tokens_fuzzer PRIVATE LINKER:--wrap=request_header)
target_link_options(imports_fuzzer PRIVATE LINKER:--wrap=avro_visit_json)
