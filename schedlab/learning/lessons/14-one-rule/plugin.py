from schedlab import NodeView, Pod, Rejection


class NotInMaintenance:
    def filter(self, pod: Pod, node: NodeView) -> Rejection | None:
        return Rejection("node(s) were in maintenance") if "maintenance" in node.labels else None
