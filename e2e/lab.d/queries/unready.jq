# A line for each thing that keeps an installation of $image from being ready on $desks.

def objects_of($kind): .items[] | select(.kind == $kind);
def named($kind; $name): objects_of($kind) | select(.metadata.name == $name);
def pods_of($owner): objects_of("Pod") | select(any(.metadata.ownerReferences[]?; .name | startswith($owner)));

def serves:
  .metadata.deletionTimestamp == null
  and any(.spec.containers[]; .image == $image)
  and any(.status.conditions[]?; .type == "Ready" and .status == "True");

def operator_problem:
  select([pods_of("gleaner-operator") | serves] | unique != [true])
  | "the operator is not ready, or an old one still runs";

def desk_problem($desk):
  if any(pods_of("gleaner-agent"); .spec.nodeName == $desk and serves) | not then "has no ready agent"
  elif $desks[$desk].seated then empty
  elif any(named("IdleHost"; $desk); .status.state == "Idle") | not then "is not Idle"
  elif any(named("Node"; $desk); .spec.unschedulable) then "is cordoned"
  else empty
  end
  | "\($desk) \(.)";

operator_problem, desk_problem($desks | keys[])
