# How many nodes are ready, and rid of the taints that say otherwise.
[
  .items[]
  | select(any(.status.conditions[]?; .type == "Ready" and .status == "True"))
  | select(all(.spec.taints[]?; .key | test("/(not-ready|unreachable)$") | not))
]
| length
