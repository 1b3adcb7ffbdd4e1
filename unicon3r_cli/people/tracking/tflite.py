"""Run BlazePose's file: under LiteRT on the CPU, or rebuilt in torch for a GPU.

A runner takes one uint8 picture, gives the file's outputs in order, and may be called from several threads at once.
"""

import os
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter
from jaxtyping import UInt8
from torch import Tensor
from torch.nn import functional as F

from unicon3r_cli.core.errors import damaged_model
from unicon3r_cli.core.geometry import Array
from unicon3r_cli.core.graphs import captured
from unicon3r_cli.core.layers import sent

SAME = 0
RELU6 = 3
TYPES = {0: np.float32, 1: np.float16, 2: np.int32}


class LiteRunner:
    def __init__(self, path: Path) -> None:
        self.model = path.read_bytes()
        self._local = threading.local()
        # LiteRT announces its first delegate on standard error, from C++, and has no switch for that.
        stderr = os.dup(2)
        try:
            with Path(os.devnull).open("w") as null:
                os.dup2(null.fileno(), 2)
            self._interpreter()
        except (ValueError, RuntimeError) as error:
            raise damaged_model(path) from error
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)

    def _interpreter(self) -> Interpreter:
        if not hasattr(self._local, "interpreter"):
            self._local.interpreter = interpreter = Interpreter(model_content=self.model, num_threads=1)
            interpreter.allocate_tensors()
            self._local.outputs = [details["index"] for details in interpreter.get_output_details()]
            self._local.input = interpreter.get_input_details()[0]["index"]
        return self._local.interpreter

    def __call__(self, rgb: UInt8[np.ndarray, "side side 3"]) -> list[Array]:
        interpreter = self._interpreter()
        interpreter.set_tensor(self._local.input, rgb[None] * np.float32(1 / 255))
        interpreter.invoke()
        return [interpreter.get_tensor(index)[0] for index in self._local.outputs]


class TorchRunner:
    """Pictures that arrive while a batch is running go together in the next."""

    def __init__(self, path: Path, device: torch.device, dtype: torch.dtype = torch.float16) -> None:
        from ai_edge_litert import schema_py_generated as schema

        model = schema.ModelT.InitFromPackedBuf(LiteRunner(path).model, 0)  # which has checked the file
        names = {code: name for name, code in vars(schema.BuiltinOperator).items()}
        self.graph = model.subgraphs[0]
        self.device = device
        self.dtype = dtype
        self.constants: dict[int, Any] = {
            index: data.view(TYPES[tensor.type]).reshape(tensor.shape)
            for index, tensor in enumerate(self.graph.tensors)
            if (data := model.buffers[tensor.buffer].data) is not None
        }
        self.steps = []
        for step in self.graph.operators:
            code = model.operatorCodes[step.opcodeIndex]
            if (name := names[max(code.builtinCode, code.deprecatedBuiltinCode)]) == "DEQUANTIZE":
                self.constants[step.outputs[0]] = torch.tensor(self.constants[step.inputs[0]]).to(device, dtype)
            else:
                self.steps.append((name, step))
        self.run = captured(self._forward)
        self.lock = threading.Lock()
        self.waiting = list[tuple[Array, Future[Any]]]()

    def __call__(self, rgb: UInt8[np.ndarray, "side side 3"]) -> list[Array]:
        self.waiting.append((rgb, answer := Future[list[Array]]()))
        with self.lock, torch.inference_mode():
            if not answer.done():
                batch = self.waiting[:]
                pictures = sent(np.stack([picture for picture, _ in batch]), self.device)
                outputs = [x.cpu().numpy() for x in self.run(pictures)]
                del self.waiting[: len(batch)]
                for row, (_, future) in enumerate(batch):
                    future.set_result([x[row] for x in outputs])
        return answer.result()

    def _forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        """Tensors keep the file's layout, with channels last."""
        values = self.constants | {self.graph.inputs[0]: pictures.to(self.dtype) / 255}
        for name, step in self.steps:
            shape = self.graph.tensors[step.outputs[0]].shape[1:].tolist()
            x = _apply(name, step.builtinOptions, shape, *(values[index] for index in step.inputs))
            clipped = getattr(step.builtinOptions, "fusedActivationFunction", 0) == RELU6
            values[step.outputs[0]] = x.clamp_(0, 6) if clipped else x
        return tuple(values[index].float() for index in self.graph.outputs)


def _apply(name: str, options: Any, shape: list[int], x: Tensor, *others: Any) -> Tensor:
    """`shape` is the output's, without its batch."""
    match name:
        case "ADD":
            return x + others[0]
        case "LOGISTIC":
            return x.sigmoid()
        case "RESHAPE":
            return x.reshape(-1, *shape)
        case "PAD":
            return F.pad(x, others[0][::-1].ravel().tolist())
        case "MAX_POOL_2D":
            x = F.max_pool2d(x.permute(0, 3, 1, 2), options.filterWidth, options.strideW)
        case "RESIZE_BILINEAR":
            x = F.interpolate(x.permute(0, 3, 1, 2), shape[:2], mode="bilinear")
        case _:
            (kernel, bias) = others
            stride = options.strideW
            groups = x.shape[3] if name == "DEPTHWISE_CONV_2D" else 1
            kernel = kernel.permute(3, 0, 1, 2) if name == "DEPTHWISE_CONV_2D" else kernel.permute(0, 3, 1, 2)
            margin = max((shape[0] - 1) * stride + kernel.shape[2] - x.shape[1], 0) * (options.padding == SAME)
            x = F.pad(x, (0, 0, 0, 1, 0, 1)) if margin % 2 else x
            if shape[0] == 1:  # half precision would round the landmarks to a quarter of a pixel
                x = x.float()
                kernel = kernel.float()
                bias = bias.float()
            x = F.conv2d(x.permute(0, 3, 1, 2), kernel, bias, stride, margin // 2, groups=groups)
    return x.permute(0, 2, 3, 1)
