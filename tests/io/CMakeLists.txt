netrun_test(io netrun_io)
