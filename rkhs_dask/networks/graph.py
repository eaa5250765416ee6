"""An ONNX model as a list of nodes and named arrays, which rewrites can edit freely."""

from collections import defaultdict
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Graph:
    """Nodes may stand in any order, and need not be used: `serialised` sorts and prunes them."""

    def __init__(self, content: bytes, prefix: str) -> None:
        """The names of new values start with `prefix`, which no earlier rewrite may have used."""
        self._prefix = prefix
        self._model = onnx.load_from_string(content)
        graph = self._model.graph
        self.nodes = list(graph.node)
        self.arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self.outputs = [value.name for value in graph.output]
        self.has_branches = any(one.HasField("g") for node in self.nodes for one in node.attribute)
        """Whether any node holds a subgraph, whose use of values this class cannot see."""
        self.producer = {name: node for node in self.nodes for name in node.output}
        self.consumers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        """With `producer`, by the name of a value, as the model was loaded."""
        for node in self.nodes:
            for name in dict.fromkeys(node.input):
                self.consumers[name].append(node)

    def import_domain(self, domain: str) -> None:
        """Let nodes use the first version of the operators of `domain`."""
        if all(opset.domain != domain for opset in self._model.opset_import):
            self._model.opset_import.append(helper.make_opsetid(domain, 1))

    def constant(self, value: Any, dtype: str) -> str:
        """Add an array, and return its name."""
        self.arrays[name := f"{self._prefix}/constant/{len(self.arrays)}"] = np.asarray(value, dtype)
        return name

    def add(self, operator: str, *inputs: str, like: onnx.NodeProto | None = None, **attributes: Any) -> str:
        """Add a node, with the attributes of `like` as well as those given. Return the name of its value."""
        node = helper.make_node(
            operator, inputs, [f"{self._prefix}/{operator}/{len(self.nodes)}"], **attributes
        )
        node.attribute.extend(like.attribute if like else [])
        self.nodes.append(node)
        return node.output[0]

    def replace(self, name: str, operator: str, *inputs: str) -> None:
        """Have a new node compute the value `name`. Its old producer must have no other output."""
        self.producer[name].CopyFrom(helper.make_node(operator, inputs, [name]))

    def serialised(self, exposed: list[str] | None = None) -> bytes:
        """Return the model as bytes, with the values named in `exposed` as further outputs."""
        extra = [name for name in exposed or [] if name not in self.outputs]
        place = {name: number for number, node in enumerate(self.nodes) for name in node.output}
        needs: dict[int, list[int]] = {}
        pending = [place[name] for name in self.outputs + extra if name in place]
        while pending:
            if (number := pending.pop()) not in needs:
                needs[number] = [place[name] for name in self.nodes[number].input if name in place]
                pending += needs[number]
        nodes = [self.nodes[number] for number in TopologicalSorter(needs).static_order()]
        names = [*(name for node in nodes for name in node.input), *extra]
        used = dict.fromkeys(name for name in names if name in self.arrays)

        old = self._model.graph
        graph = helper.make_graph(
            nodes,
            old.name,
            [value for value in old.input if value.name not in self.arrays],
            [*old.output, *map(helper.make_empty_tensor_value_info, extra)],
            [numpy_helper.from_array(self.arrays[name], name) for name in used],
        )
        model = helper.make_model(
            graph, opset_imports=self._model.opset_import, functions=self._model.functions
        )
        model.ir_version = max(self._model.ir_version, 4)  # before that, every array had to be an input too
        return model.SerializeToString()
