# The number of nodes that are Ready and have no not-ready or unreachable taint.
[
  .items[]
  | select(any(.status.conditions[]?; .type == "Ready" and .status == "True"))
  | select(all(.spec.taints[]?; .key | test("/(not-ready|unreachable)$") | not))
]
| length
