# The agents' pods that do not run $image.
.items[]
| select(any(.metadata.ownerReferences[]?; .name == "gleaner-agent"))
| select(all(.spec.containers[]; .image != $image))
| .metadata.name
