-- The `rpm` and `macros` APIs, and the entry points that hoist calls.
local host, system_code = ...
local native = { load = load, io = io, os = os }

-- Compiled chunks can corrupt the interpreter, which runs outside the sandbox.
function load(chunk, name, _, ...) return native.load(chunk, name, "t", ...) end

-- Files and programs are in system.lua, which most specs never need and so is compiled on first use.
local system
local function lazy(library)
  return function(_, key)
    system = system or assert(native.load(system_code, "=hoist"))(host, native)
    return system[library][key]
  end
end
io = setmetatable({}, { __index = lazy("io") })
os = setmetatable({}, { __index = lazy("os") })
posix = setmetatable({}, { __index = lazy("posix") })
rpm = setmetatable({}, { __index = lazy("rpm") })
setmetatable(_G, { __index = function(_, key)
  if key == "dofile" or key == "loadfile" then return lazy("global")(nil, key) end
end })
dofile, loadfile = nil, nil
package.path, package.searchpath = "?.lua", nil
package.searchers = { package.searchers[1], function(name) return lazy("global")(nil, "search")(name) end }
package.loaded.io, package.loaded.os, package.loaded.posix, package.loaded.rpm = io, os, posix, rpm

for _, name in ipairs { "expand", "define", "undefine", "isdefined", "splitargs", "unsplitargs", "vercmp" } do
  rpm[name] = host[name]
end

macros = setmetatable({}, {
  __index = function(_, name)
    local is_defined, takes_arguments = host.isdefined(name)
    if not takes_arguments then return is_defined and host.expand("%{" .. name .. "}") or nil end
    return function(arguments)
      if type(arguments) == "table" then return host.call(name, arguments) end
      return host.expand("%{" .. name .. " " .. arguments .. "}")
    end
  end,
  __newindex = function(_, name, body)
    if body == nil then host.undefine(name) else host.define(name .. " " .. body) end
  end,
})

local printed = {}
function print(...)
  for index = 1, select("#", ...) do
    printed[#printed + 1] = (index > 1 and "\t" or "") .. tostring((select(index, ...)))
  end
end

local function compile(code, name)
  local chunk, problem = load(code, "=" .. name)
  return chunk or error(problem, 0)
end

local entries, compiled = {}, {}

function entries.run(code, name, opt, arg)
  compiled[code] = compiled[code] or compile("local opt, arg = ...;" .. code, name)
  local outer = printed
  local _ <close> = setmetatable({}, { __close = function() printed = outer end })
  printed = {}
  print(compiled[code](opt, arg))
  return table.concat(printed)
end

function entries.string_function(name, ...) return tostring((string[name](...))) end

function entries.call_function(name, ...)
  local result = compile("return (" .. name .. ")(...)", name)(...)
  return result == true and "1" or tostring(result or "")
end

function entries.check_syntax(code, name) compile(code, name) end

function entries.forget_sources() sources, source_nums, patches, patch_nums = {}, {}, {}, {} end

function entries.add_source(is_patch, path, number)
  table.insert(is_patch and patches or sources, path)
  table.insert(is_patch and patch_nums or source_nums, number)
end

entries.forget_sources()
return entries
