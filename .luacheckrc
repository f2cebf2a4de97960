-- Redis embeds Lua 5.1, and gives scripts these globals.
std = "lua51"
read_globals = { "KEYS", "ARGV", "redis", "bit", "cjson", "cmsgpack", "struct" }
not_globals = { "dofile", "io", "loadfile", "module", "os", "package", "print", "require" }
max_line_length = 120
