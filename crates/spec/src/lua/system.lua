-- Lua's ways to reach files and programs, rebuilt on the host so that they stay inside the sandbox.
local host, native = ...
local io, os, posix, rpm, global = {}, {}, {}, {}, {}
local directory

local function absolute(path)
  return directory and path:sub(1, 1) ~= "/" and directory .. "/" .. path or path
end

local function missing(path) return nil, path .. ": No such file or directory", 2 end

local function quote(...)
  local words = {}
  for index, word in ipairs { ... } do words[index] = "'" .. tostring(word):gsub("'", "'\\''") .. "'" end
  return table.concat(words, " ")
end

local function shell(command, input)
  return host.shell((directory and "cd " .. quote(directory) .. " || exit\n" or "") .. command, input or "")
end

local function output_of(command) return (shell(command):gsub("\n$", "")) end

local function exit_result(status) return status == 0 or nil, "exit", status end

-- Runs a program for its effect, and answers as a system call would.
local function act(...)
  local message, status = shell(quote(...) .. " 2>&1")
  if status == 0 then return 0.0 end
  return nil, message, 1
end

-- io: what a spec writes to the standard output goes with hoist's messages.

local input, output = nil, native.io.stderr
io.type, io.tmpfile, io.stdout, io.stderr = native.io.type, native.io.tmpfile, output, output

function io.open(path, mode)
  local real = host.resolve(absolute(path), (mode or "r"):find("[wa+]") ~= nil)
  if not real then return missing(path) end
  return native.io.open(real, mode)
end

local function opened(file, mode) return type(file) == "string" and assert(io.open(file, mode)) or file end

function io.input(file) input = opened(file, "r") or input or io.tmpfile(); return input end
function io.output(file) output = opened(file, "w") or output; return output end
function io.read(...) return io.input():read(...) end
function io.lines(path, ...) return (opened(path, "r") or io.input()):lines(...) end
function io.write(...) return output:write(...) end
function io.flush() return output:flush() end
function io.close(file) return (file or output):close() end

function io.popen(command, mode)
  local file, status = io.tmpfile(), nil
  if mode ~= "w" then
    local text
    text, status = shell(command)
    file:write(text):seek("set")
  end
  local function close()
    if not status then
      file:seek("set")
      status = select(2, shell("exec >&2\n" .. command, file:read("a")))
    end
    file:close()
    return exit_result(status)
  end
  return setmetatable({ close = close }, {
    __index = function(_, method) return function(_, ...) return file[method](file, ...) end end,
  })
end

-- os

for _, name in ipairs { "clock", "date", "difftime", "time" } do os[name] = native.os[name] end
function os.getenv(name) return host.environment()[name] end
function os.execute(command) return command == nil or exit_result(select(2, shell("exec >&2\n" .. command))) end
function os.remove(path) return act("rm", "-d", "--", path) end
function os.rename(from, to) return act("mv", "-T", "--", from, to) end
function os.tmpname() return output_of("mktemp") end
function os.setlocale() return "C" end
function os.exit() error("a macro may not exit") end

-- Loading code

function global.loadfile(path, _, ...)
  local file, problem = io.open(path)
  if not file then return nil, problem end
  local code = file:read("a")
  file:close()
  return load(code, "@" .. path, "t", ...)
end

function global.dofile(path) return assert(global.loadfile(path))() end

function global.search(name)
  local templates = package.path .. ";" .. host.expand("%{_rpmconfigdir}") .. "/lua/?.lua"
  for template in templates:gmatch("[^;]+") do
    local path = template:gsub("?", (name:gsub("%.", "/")))
    if host.stat(absolute(path), true) then return assert(global.loadfile(path)), path end
  end
  return "no file for it in " .. templates
end

-- posix

local types = { [1] = "fifo", [2] = "character device", [4] = "directory", [6] = "block device", [8] = "regular",
  [10] = "link", [12] = "socket" }

local function pick(fields, name) if name then return fields[name] end return fields end

function posix.access(path, wanted)
  wanted = wanted or "f"
  local file = host.resolve(absolute(path), wanted:find("w") ~= nil) and host.stat(absolute(path), true)
  if file and (not wanted:find("x") or file._mode & 73 ~= 0) then return 0.0 end
  return nil, path .. ": No such file or directory", 2
end

function posix.stat(path, field)
  local file = host.stat(absolute(path), false)
  if not file then return missing(path) end
  file.type, file.mode = types[file._mode >> 12], ""
  for bit = 8, 0, -1 do
    file.mode = file.mode .. (file._mode >> bit & 1 == 1 and ("xwr"):sub(bit % 3 + 1, bit % 3 + 1) or "-")
  end
  return pick(file, field)
end

function posix.dir(path)
  local names = host.list(absolute(path or "."))
  if not names then return missing(path) end
  return table.move(names, 1, #names, 3, { ".", ".." })
end

function posix.files(path)
  local names, problem = posix.dir(path)
  if not names then return nil, problem, 2 end
  local index = 0
  return function() index = index + 1; return names[index] end
end

function posix.readlink(path) return host.readlink(absolute(path)) end
function posix.getcwd() return output_of("pwd") end

function posix.chdir(path)
  if not host.list(absolute(path)) then return missing(path) end
  directory = absolute(path)
  return 0
end

function posix.getenv(name) return pick(host.environment(), name) end
function posix.setenv(name, value, overwrite)
  if (overwrite == false or overwrite == 0) and posix.getenv(name) then return 0 end
  return host.setenv(name, value)
end
function posix.putenv(setting) return host.setenv(setting:match("^([^=]*)=(.*)$")) end
function posix.unsetenv(name) return host.setenv(name, nil) end

function posix.mkdir(path) return act("mkdir", "--", path) end
function posix.rmdir(path) return act("rmdir", "--", path) end
function posix.unlink(path) return act("rm", "--", path) end
function posix.mkfifo(path) return act("mkfifo", "--", path) end
function posix.link(target, path) return act("ln", "-T", "--", target, path) end
function posix.symlink(target, path) return act("ln", "-sT", "--", target, path) end
function posix.chmod(path, mode) return act("chmod", "--", mode, path) end
function posix.chown(path, user, group) return act("chown", "--", user .. ":" .. group, path) end
function posix.utime(path, mtime) return act("touch", "-cd", mtime and "@" .. mtime or "now", "--", path) end
function posix.sleep(seconds) return act("sleep", seconds) end
function posix.getlogin() return output_of("id -un") end

function posix.mkstemp(template)
  local path = output_of(quote("mktemp", "--", template))
  return path, io.open(path, "w")
end

function posix.uname(format)
  return ((format or "%s %n %r %v %m"):gsub("%%(.)", function(letter)
    return letter == "%" and "%" or output_of(quote("uname", "-" .. letter))
  end))
end

function posix.getprocessid(field)
  local user, group, process = output_of("echo $(id -u) $(id -g) $PPID"):match("(%d+) (%d+) (%d+)")
  user, group, process = tonumber(user), tonumber(group), tonumber(process)
  return pick({ uid = user, euid = user, gid = group, egid = group, pid = process }, field)
end

local function account(database, key, names)
  local entry, index = {}, 0
  local line = output_of(quote("getent", database, key))
  if line == "" then return nil end
  for value in (line .. ":"):gmatch("([^:]*):") do
    index = index + 1
    entry[names[index] or index] = math.tointeger(value) or value
  end
  return entry
end

function posix.getpasswd(user, field)
  local names = { "name", "passwd", "uid", "gid", "gecos", "dir", "shell" }
  local entry = account("passwd", user or posix.getprocessid("euid"), names)
  return entry and pick(entry, field)
end

function posix.getgroup(group) return account("group", group, { "name", "passwd", "gid", "members" }) end

-- The rest would act on hoist's own process.
setmetatable(posix, { __index = function(_, name)
  return function() error("posix." .. name .. " is not available in a macro", 2) end
end })

-- rpm

rpm.b64decode = host.b64decode

function rpm.b64encode(bytes, width)
  local text = host.b64encode(bytes)
  if width == 0 then return text end
  width = (width and width > 0 and width or 64) // 4 * 4
  local lines = {}
  for start = 1, #text, width do lines[#lines + 1] = text:sub(start, start + width - 1) .. "\n" end
  return table.concat(lines)
end

function rpm.load(path) host.call("load", { absolute(path) }); return 0 end

function rpm.glob(pattern, flags)
  local paths = host.glob(absolute(pattern))
  if #paths == 0 and flags ~= "" then return { pattern } end
  return paths
end

function rpm.open(path, mode) return assert(io.open(path, (mode or "r"):match("^[rwa]%+?"))) end

function rpm.spawn(command, redirections)
  local line = "exec >&2\n" .. quote(table.unpack(command))
  for stream, path in pairs(redirections or {}) do
    line = line .. assert(({ stdin = " <", stdout = " >>", stderr = " 2>>" })[stream], stream) .. quote(path)
  end
  local _, status = shell(line)
  if status == 0 then return 0 end
  return nil, "exit code", status
end

function rpm.execute(...) return rpm.spawn { ... } end

local function order(left, right) return host.vercmp(tostring(left), tostring(right)) end

local version = {
  __tostring = function(self) return (self.e and self.e .. ":" or "") .. self.v .. (self.r and "-" .. self.r or "") end,
  __eq = function(left, right) return order(left, right) == 0 end,
  __lt = function(left, right) return order(left, right) < 0 end,
  __le = function(left, right) return order(left, right) <= 0 end,
}

function rpm.ver(...)
  local e, v, r = ...
  if select("#", ...) == 1 then
    e, v = tostring(e):match("^(%d*):(.*)$")
    v = v or tostring((...))
    r = v:match("%-([^-]*)$")
    v = v:gsub("%-[^-]*$", "")
  end
  return setmetatable({ e = e, v = v, r = r }, version)
end

local hooks = {}

function rpm.register(name, action)
  local hook = { action }
  hooks[name] = hooks[name] or {}
  table.insert(hooks[name], hook)
  return hook
end

function rpm.unregister(_, hook) hook[1] = nil end

function rpm.call(name, ...)
  for _, hook in ipairs(hooks[name] or {}) do
    local verdict = hook[1] and hook[1] { ... }
    if verdict and verdict ~= 0 then break end
  end
end

return { io = io, os = os, posix = posix, rpm = rpm, global = global }
