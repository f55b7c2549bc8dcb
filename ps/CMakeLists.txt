file(GLOB protos CONFIGURE_DEPENDS monolith_ps/*.proto)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_target(protos ALL
  COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
  COMMAND ${Python_EXECUTABLE} -m grpc_tools.protoc -I${CMAKE_CURRENT_SOURCE_DIR}
    --python_out=${generated} --pyi_out=${generated} --grpc_python_out=${generated} ${protos})
install(DIRECTORY ${generated}/ DESTINATION .)
