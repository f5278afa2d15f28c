netrun_test(cuda netrun_cuda netrun_frontend netrun_io)
