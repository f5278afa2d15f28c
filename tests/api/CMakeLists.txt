netrun_test(api netrun::netrun)
