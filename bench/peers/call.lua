wrk.method, wrk.body = "POST", assert(io.open("call.json")):read("*a")
