netrun_test(frontend netrun_frontend netrun_io)
