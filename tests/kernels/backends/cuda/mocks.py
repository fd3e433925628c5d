"""NVIDIA's three libraries as C functions over the simulator, written from their headers' prototypes.

They show that our side passes what it means to, in the right widths and order. They say nothing of the real ones.
"""

import ctypes
import itertools
from ctypes import POINTER, c_char_p, c_int, c_int64, c_uint64, c_void_p

import numpy as np

from tensorpost_kernels.backends.cuda.card import THREADS, CardError, Correlation
from tensorpost_kernels.backends.cuda.simulator import Simulator
from tensorpost_tensors.dtypes import convert

_TYPES = {"i": c_int, "w": c_uint64, "s": c_char_p, "I": POINTER(c_int), "W": POINTER(c_uint64)}


def takes(letters):
    """A C function of 32-bit ints (i), 64-bit words (w), strings (s), and pointers to the first two (I, W)."""

    def decorate(method):
        def bound(self):
            def body(*arguments):
                try:
                    return method(self, *arguments) or 0
                except MemoryError:
                    return 2
                except CardError:
                    return 700
                except Exception as error:  # which ctypes would swallow
                    self.mistakes.append((method.__name__, error))
                    return 1

            function = ctypes.CFUNCTYPE(c_int, *map(_TYPES.get, letters))(body)
            untyped = ctypes.CFUNCTYPE(c_int)(ctypes.cast(function, c_void_p).value)  # as a CDLL gives it
            untyped.argtypes, untyped.kept = None, function
            return untyped

        return property(bound)

    return decorate


def host(address, count, kind=ctypes.c_uint8):
    return np.ctypeslib.as_array((kind * count).from_address(address))


class Mock:
    def __init__(self):
        self.mistakes, self.objects, self._handles = [], {}, itertools.count(2**40)  # which 32 bits cannot hold

    def new(self, out, value):
        out[0] = handle = next(self._handles)
        self.objects[handle] = value

    @takes("w")
    def destroy(self, handle):
        del self.objects[handle]


class MockDriver(Mock):
    """Queued work runs only at a wait, so a copy that is read too early or overwritten too soon shows."""

    def __init__(self, version=13000, capability=(9, 0), cards=1, total_bytes=2**33):
        super().__init__()
        self.version, self.capability, self.cards = version, capability, cards
        self.card, self.sources, self.queued, self.captured = Simulator(total_bytes), {}, [], None
        self.has_context, self.graph_launches = False, 0

    def queue(self, stream, work):
        assert self.objects[stream] == "stream"
        (self.queued if self.captured is None else self.captured).append(work)

    cuModuleUnload = cuGraphDestroy = cuGraphExecDestroy = Mock.destroy

    @takes("iw")
    def cuGetErrorName(self, status, out):
        self.text = c_char_p({2: b"OUT_OF_MEMORY", 100: b"NO_DEVICE", 700: b"ILLEGAL_ADDRESS"}.get(status))
        ctypes.memmove(out, ctypes.byref(self.text), 8)

    @takes("I")
    def cuDriverGetVersion(self, out):
        out[0] = self.version

    @takes("i")
    def cuInit(self, flags):
        return 0 if self.cards else 100

    @takes("Ii")
    def cuDeviceGet(self, out, ordinal):
        out[0] = ordinal

    @takes("wii")
    def cuDeviceGetName(self, out, length, device):
        ctypes.memmove(out, b"Mock\0", 5)

    @takes("Iii")
    def cuDeviceGetAttribute(self, out, attribute, device):
        out[0] = self.capability[attribute - 75]

    @takes("Wi")
    def cuDeviceTotalMem_v2(self, out, device):
        out[0] = 2**33

    @takes("Wi")
    def cuDevicePrimaryCtxRetain(self, out, device):
        self.new(out, "context")

    @takes("w")
    def cuCtxSetCurrent(self, context):
        self.has_context = self.objects[context] == "context"

    @takes("Wi")
    def cuStreamCreate(self, out, flags):
        assert self.has_context
        self.new(out, "stream")

    @takes("w")
    def cuStreamSynchronize(self, stream):
        assert self.objects[stream] == "stream" and self.captured is None
        while self.queued:
            self.queued.pop(0)()

    @takes("Wwi")
    def cuMemHostAlloc(self, out, nbytes, flags):
        self.pinned = np.zeros(nbytes, np.uint8)
        out[0] = self.pinned.ctypes.data

    @takes("Ww")
    def cuMemAlloc_v2(self, out, nbytes):
        assert self.has_context
        out[0] = self.card.allocate(min(nbytes, 2**20) if nbytes == 2**27 else nbytes)  # no mock uses the workspace

    @takes("w")
    def cuMemFree_v2(self, address):
        self.card.free(address)

    def pinned_at(self, address, nbytes):
        assert 0 <= address - self.pinned.ctypes.data <= self.pinned.nbytes - nbytes
        return host(address, nbytes)

    @takes("wwww")
    def cuMemcpyHtoDAsync_v2(self, target, source, nbytes, stream):
        self.queue(stream, lambda: self.card.upload(target, self.pinned_at(source, nbytes)))

    @takes("wwww")
    def cuMemcpyDtoHAsync_v2(self, target, source, nbytes, stream):
        self.queue(stream, lambda: self.card.download(self.pinned_at(target, nbytes), source))

    @takes("WsiIW")
    def cuModuleLoadDataEx(self, out, ptx, count, options, values):
        self.new(out, self.card.load(self.sources[ptx.decode()]))

    @takes("Wws")
    def cuModuleGetFunction(self, out, module, name):
        assert name == b"entry"
        out[0] = module

    @takes("wiiiiiiiwwW")
    def cuLaunchKernel(self, function, blocks, *others):
        *extents, stream, parameters, extra = others
        assert (extents, parameters, extra[0], extra[2], extra[4]) == ([1, 1, THREADS, 1, 1, 0], 0, 1, 2, 0)
        words, launch = host(extra[1], host(extra[3], 1, c_int64)[0] // 8, c_int64).tolist(), self.objects[function]
        self.queue(stream, lambda: launch(blocks, words))

    @takes("wi")
    def cuStreamBeginCapture_v2(self, stream, mode):
        self.captured = []

    @takes("wW")
    def cuStreamEndCapture(self, stream, out):
        self.new(out, self.captured)
        self.captured = None

    @takes("Www")
    def cuGraphInstantiateWithFlags(self, out, graph, flags):
        self.new(out, self.objects[graph])

    @takes("ww")
    def cuGraphLaunch(self, graph, stream):
        self.graph_launches += 1
        for work in self.objects[graph]:
            self.queue(stream, work)


class MockBlas(Mock):
    """Matrices are stored by columns."""

    def __init__(self, driver):
        super().__init__()
        self.driver, self.mistakes = driver, driver.mistakes

    cublasLtMatrixLayoutDestroy = cublasLtMatmulDescDestroy = cublasLtMatmulPreferenceDestroy = Mock.destroy

    @takes("W")
    def cublasLtCreate(self, out):
        self.new(out, {})

    cublasLtMatmulPreferenceCreate = cublasLtCreate

    @takes("Wiwww")
    def cublasLtMatrixLayoutCreate(self, out, dtype, rows, columns, pitch):
        assert pitch == rows
        self.new(
            out, {"dtype": {0: "float32", 1: "float64", 2: "float16", 14: "bfloat16"}[dtype], "shape": (columns, rows)}
        )

    @takes("Wii")
    def cublasLtMatmulDescCreate(self, out, arithmetic, scale_dtype):
        assert (arithmetic, scale_dtype) in ((68, 0), (70, 1)), "only full precision, so no TF32"
        self.new(out, {"scale": ctypes.c_double if scale_dtype else ctypes.c_float})

    @takes("wiww")
    def cublasLtMatmulDescSetAttribute(self, handle, attribute, value, nbytes):
        self.objects[handle][attribute] = int.from_bytes(host(value, nbytes), "little")

    cublasLtMatrixLayoutSetAttribute = cublasLtMatmulPreferenceSetAttribute = cublasLtMatmulDescSetAttribute

    @takes("wwwwwwwiwI")
    def cublasLtMatmulAlgoGetHeuristic(self, *arguments):
        assert self.objects[arguments[6]][3] == 2, "no partial sums in 16 bits"
        arguments[-1][0] = 1

    @takes("w" * 16)
    def cublasLtMatmul(self, handle, plan, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout, *others):
        options, card = dict(self.objects[plan]), self.driver.card
        assert [options["scale"].from_address(number).value for number in (alpha, beta)] == [1, 0]

        def matrices(address, layout):
            layout = self.objects[layout]
            assert layout[6] in (0, np.prod(layout["shape"]))
            return card.array(address, (layout[5] if layout[6] else 1, *layout["shape"]), layout["dtype"]).mT

        left, right, out = matrices(a, a_layout), matrices(b, b_layout), matrices(d, d_layout)
        dtype = self.objects[d_layout]["dtype"]

        @np.errstate(all="ignore")
        def multiply():
            sums = (left.mT if options[3] else left).astype(float) @ (right.mT if options[4] else right).astype(float)
            bias = card.array(options[8], (out.shape[1], 1), dtype).astype(float) if options.get(7) == 4 else 0
            out[:] = convert(sums + bias, dtype)

        self.driver.queue(others[-1], multiply)


class MockDnn(Mock):
    """It advises one engine for each list of numerical notes in `engines`."""

    def __init__(self, driver):
        super().__init__()
        self.driver, self.mistakes, self.engines, self.used = driver, driver.mistakes, [[5], [0], []], []

    cudnnBackendDestroyDescriptor = Mock.destroy

    @takes("W")
    def cudnnCreate(self, out):
        self.new(out, {})

    @takes("ww")
    def cudnnSetStream(self, handle, stream):
        self.stream = stream

    @takes("iW")
    def cudnnBackendCreateDescriptor(self, kind, out):
        self.new(out, {})

    @takes("wiiww")
    def cudnnBackendSetAttribute(self, handle, attribute, type, count, values):
        kind = {1: c_int, 4: ctypes.c_float, 5: ctypes.c_double, 7: c_int, 8: c_int}.get(type, c_int64)
        values = host(values, count, kind).tolist()
        self.objects[handle][attribute] = self.objects[values[0]] if type == 15 else values

    @takes("w")
    def cudnnBackendFinalize(self, handle):
        assert self.objects[handle]

    @takes("wiiwWw")
    def cudnnBackendGetAttribute(self, handle, attribute, type, room, count, values):
        own = self.objects[handle]
        if attribute == 1303:
            host(values, room, c_int)[: len(own["notes"])], count[0] = own["notes"], len(own["notes"])
        elif attribute == 402:
            host(values, 1, c_int64)[0], count[0] = 1024, 1
        else:
            answers = [{"notes": notes, "graph": own[201]} for notes in self.engines] if attribute == 202 else [own]
            for answer, blank in zip(answers, host(values, room, c_int64), strict=False):
                self.objects[blank] |= answer
            count[0] = len(answers)

    @takes("www")
    def cudnnBackendExecute(self, handle, plan, given):
        config, given = self.objects[plan][401], self.objects[given]
        self.used.append(config["notes"])
        operation, by_number = config["graph"][801], dict(zip(given[1000], given[1001], strict=True))
        window, tensors = operation[702], [operation[attribute] for attribute in (704, 703, 705)]  # X, W and Y
        assert (operation[700], operation[701], window[101]) == ([1], [0], [1])
        dtype = {0: "float32", 1: "float64", 2: "float16", 9: "bfloat16"}[tensors[0][901][0]]
        shapes, is_last = [tuple(each[902]) for each in tensors], any(each[903][-1] > 1 for each in tensors)
        for shape, tensor in zip(shapes, tensors, strict=True):
            laid = (
                np.moveaxis(np.empty((shape[0], *shape[2:], shape[1]), "u1"), -1, 1)
                if is_last
                else np.empty(shape, "u1")
            )
            assert list(laid.strides) == tensor[903]
        geometry = (tuple(window[attribute]) for attribute in (103, 102, 105, 104))  # strides, dilations, pre and post
        work = self.driver.card.convolution(Correlation(dtype, shapes, *geometry, is_last))
        self.driver.queue(self.stream, lambda: work([by_number[each[906][0]] for each in tensors]))
