netrun_test(plugins netrun::netrun netrun_cuda ${CMAKE_DL_LIBS})
