find_package(ONNX REQUIRED)

# Loaded on first use, so that commands that read no ONNX do without protobuf's sixty libraries.
netrun_module(onnx PRIVATE netrun_editor netrun_frontend netrun_io ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
# The definitions of protobuf's targets would not match the precompiled header.
set_property(SOURCE reader.cpp PROPERTY SKIP_PRECOMPILE_HEADERS ON)
