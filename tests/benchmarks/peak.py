"""The processor's peak, measured: every core doing nothing but independent multiply-adds."""

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor

from funcnet.native.emit.functions import fma
from funcnet.native.emit.ir import Code, Value
from funcnet.native.run.runtime import host, load
from funcnet.native.run.threads import thread_count

TURNS, CHAINS = 20_000_000, 12


def peak_flops():
    code, lanes, threads = Code(), host().vector_bytes // 4, thread_count()
    memory = Value(code, "%memory", "ptr")
    start = [code.load(code.offset(memory, "float", i), "float", lanes) for i in range(CHAINS)]
    for end in code.loop(0, TURNS, lambda i, sums: [fma(x, x, x) for x in sums], start):
        code.do(f"store volatile {end}, {memory}, align 1")
    text = f"define i64 @burn(ptr %memory) {{\n{code.text()}\n}}\n" + "\n".join(code.declarations)
    engine = load(text, host())
    burn = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address("burn"))

    def seconds():
        started = time.perf_counter()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(burn, [ctypes.create_string_buffer(256) for _ in range(threads)]))
        return time.perf_counter() - started

    single = 2 * lanes * CHAINS * TURNS * threads / min(seconds() for _ in range(5))
    return {"float32": single, "float64": single / 2}
