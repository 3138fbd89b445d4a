-- Works out the health of a Gleaner object from the conditions that all of Gleaner's kinds share.
-- luacheck: read globals obj

---@class Status
---@field observedGeneration? integer
---@field phase? string
---@field message? string
---@field conditions? {type: string, status: string}[]

---@type Status
local status = obj.status or {}
if status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Gleaner has not reconciled this version yet." }
end

---@type table<string, boolean>
local holds = {}
for _, condition in ipairs(status.conditions or {}) do
  holds[condition.type] = condition.status == "True"
end

local health = "Progressing"
if holds.Stalled then
  health = "Degraded"
elseif status.phase == "Suspended" then
  health = "Suspended"
elseif holds.Ready then
  health = "Healthy"
end
return { status = health, message = status.message }
