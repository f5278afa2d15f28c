netrun_test(ir netrun_ir)
