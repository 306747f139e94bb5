# Runs the modulefile on the standard input, and prints what it asks for: words that end in a zero byte, four to each.
# The first argument is the file's path, the second its module's name, and the third is 1 if it may run programs.

lassign $argv path module is_trusted
fconfigure stdin -encoding utf-8
fconfigure stdout -encoding utf-8
if {$is_trusted} { interp create child } else { interp create -safe child }
foreach name [array names env HOIST_*] { child eval [list set env([string range $name 6 end]) $env($name)] }
child eval [list set ModulesCurrentModulefile $path]

proc emit {action name {value ""} {delimiter ""}} { puts -nonewline "$action\0$name\0$value\0$delimiter\0" }
proc remember {name value} { child eval [list set ::env($name) $value] }
proc current {name {default ""}} {
    if {[child eval [list info exists ::env($name)]]} { child eval [list set ::env($name)] } else { return $default }
}
proc operands {words} { lsearch -all -inline -not -glob $words -* }
proc is_loaded {args} {
    foreach name [operands $args] {
        foreach loaded [split [current LOADEDMODULES] :] {
            if {$loaded eq $name || [string first $name/ $loaded] == 0} { return 1 }
        }
    }
    return 0
}

proc assign {args} {
    lassign [lrange $args end-1 end] name value
    emit set $name $value
    remember $name $value
}
proc forget {args} { emit unset [lindex [operands $args] 0] }
proc change_list {action args} {
    set delimiter :
    while {[string match -* [lindex $args 0]]} {
        set args [lassign $args option]
        if {$option in {-d --delim}} { set args [lassign $args delimiter] } else { regexp {^--delim=(.*)} $option -> delimiter }
    }
    set value [join [lassign $args name] $delimiter]
    emit $action $name $value $delimiter
    remember $name [string trim [expr {$action eq "prepend" ? "$value$delimiter[current $name]" : "[current $name]$delimiter$value"}] $delimiter]
}
# hoist loads the other module, and then runs this file again.
proc load_all {args} {
    foreach name [operands $args] {
        if {![is_loaded $name]} { emit load $name; exit }
    }
}
proc load_any {args} { if {![is_loaded {*}$args]} { load_all [lindex [operands $args] 0] } }
proc module_command {action args} {
    switch -- $action {
        load - add { load_all {*}$args }
        swap - switch { load_all [lindex $args end] }
        use { foreach directory [operands $args] { change_list prepend MODULEPATH $directory } }
    }
}
proc module_info {what {value ""}} {
    switch -- $what {
        mode - command { expr {$value eq "" ? "load" : $value eq "load"} }
        name - specified - version { return $::module }
        shell - shelltype { expr {$value eq "" ? "sh" : $value in {sh bash}} }
    }
}
proc system_fact {what} {
    switch -- $what {
        sysname { return $::tcl_platform(os) }
        machine { return $::tcl_platform(machine) }
        release { return $::tcl_platform(osVersion) }
        default { info hostname }
    }
}
proc look_at_file {action args} {
    if {[regexp {^(at|c|de|l|mk|mt|ren|te)} $action]} { error "a modulefile may only look at files here" }
    file $action {*}$args
}
proc read_script {path} {
    set channel [open $path]
    child eval [read $channel]
}
proc nothing {args} {}

foreach {names target} {
    {setenv pushenv} assign   unsetenv forget   {depends-on always-load prereq-all} load_all   {prereq prereq-any} load_any
    prepend-path {change_list prepend}   append-path {change_list append}   remove-path {change_list remove}
    module module_command   module-info module_info   is-loaded is_loaded   uname system_fact   getenv current
    {conflict family module-whatis module-version module-alias module-tag module-verbosity module-log set-alias
     unset-alias set-function unset-function add-property remove-property extensions complete x-resource puts} nothing
} {
    foreach name $names { interp alias child $name {} {*}$target }
}
if {!$is_trusted} {
    foreach {name target} {file look_at_file glob glob source read_script} { interp alias child $name {} $target }
}
set status [catch {child eval [read stdin]} problem]
if {$status == 1 || $status == 3} {
    puts stderr $problem
    exit 1
}
