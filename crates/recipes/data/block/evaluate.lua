-- Lmod's functions, for a modulefile that hoist loads. `host` holds what only hoist can answer.
local host = ...
local changed = {}

local function getenv(name)
  if changed[name] == nil then return host.environment[name] end
  return changed[name] or nil
end
local function nothing() end

os = { getenv = getenv }
function setenv(name, value)
  if type(name) == "table" then name, value = name[1], name[2] end
  changed[name] = tostring(value)
  host.emit("set", name, tostring(value), "")
end
pushenv = setenv
function unsetenv(name)
  changed[name] = false
  host.emit("unset", name, "", "")
end
for _, action in ipairs { "prepend", "append", "remove" } do
  _G[action .. "_path"] = function(name, value, delimiter)
    if type(name) == "table" then name, value, delimiter = name[1], name[2], name.delim end
    host.emit(action, name, value, delimiter or ":")
  end
end

function isloaded(name)
  for loaded in (getenv("LOADEDMODULES") or ""):gmatch("[^:]+") do
    if loaded == name or loaded:sub(1, #name + 1) == name .. "/" then return true end
  end
  return false
end
-- hoist loads the other module, and then runs this file again.
function load(...)
  for _, name in ipairs { ... } do
    if not isloaded(name) then
      host.emit("load", name, "", "")
      error("another module comes first")
    end
  end
end
depends_on, always_load, prereq = load, load, load

function pathJoin(...)
  return (table.concat({ ... }, "/"):gsub("//+", "/"))
end
function myFileName() return host.path end
function myModuleFullName() return host.name end
function myModuleName() return host.name:match("^(.*)/") or host.name end
function myModuleVersion() return host.name:match("/([^/]*)$") or "" end
function mode() return "load" end
function LmodError(...) error(table.concat({ ... }), 2) end
function LmodVersion() return "8.7" end
myModuleUsrName, isDir, isFile, dofile, loadfile = myModuleFullName, host.is_directory, host.is_file, nil, nil

for name in ([[add_property complete conflict extensions family help LmodMessage LmodWarning print remove_property
  set_alias set_shell_function try_load unload unset_alias unset_shell_function whatis]]):gmatch("%S+") do
  _G[name] = nothing
end
io = { stderr = { write = nothing } }
