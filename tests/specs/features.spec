# Uses every tag, section and %%files directive that reaches a binary package. It compiles nothing.
%bcond extras 1
%bcond_with never
%global short feat
%define shout() %{upper:%1}!

Name:            features
Epoch:           2
Version:         1.2~rc1
Release:         3^post%{?dist}
Summary:         Every feature, %{shout once}
Summary(de):     Jedes Merkmal
License:         MIT
Group:           Applications/Testing
URL:             https://example.org/%{name}
BugURL:          https://example.org/bugs
VCS:             git:https://example.org/%{name}.git
Vendor:          An example vendor
Packager:        The test suite
Distribution:    None
DistTag:         none
Prefix:          /usr /etc
Provides:        %{short} = %{version}, virtual(%{short})
Requires:        (bash >= 4 or (zsh and coreutils)), /bin/sh
Requires(pre,postun): shadow-utils
Requires(meta):  filesystem
Recommends:      (vim if less else nano)
Suggests:        emacs >= 1:26
Supplements:     (a and b)
Enhances:        tests
Conflicts:       rival < 2
Obsoletes:       ancestor <= 0.9-1
OrderWithRequires: systemd
%if %{with never}
Requires:        never
%elif %{with extras} && v"1.10" > v"1.9"
Requires:        extras
%else
Requires:        wrong
%endif

%description
A description with 100%% of "quotes", and %{lua: print(6 * 7)} from Lua.
# This comment leaves a blank line.
%ifarch noarch
So does this.
%endif
It ends here.

%description -l de
Eine Beschreibung.

%package -n other
Summary:         Another name
Version:         9
BuildArch:       noarch
AutoReqProv:     no
RemovePathPostfixes: .alt
%description -n other
It has no architecture.

%package empty
Summary:         No files
%description empty
Nothing.

%package unbuilt
Summary:         No %%files section
%description unbuilt
Not built.

%prep
%setup -q -c -T
mkdir -p notes/deep
echo read >README; echo licence >COPYING; echo deep >notes/deep/file; ln -s deep/file notes/link

%install
root=%{buildroot}
mkdir -p $root%{_bindir} $root/etc/%{name} $root%{_datadir}/%{name}/{empty,guide} $root%{_libdir}/pkgconfig $root%{_mandir}/man1
printf '#!/bin/bash -e\ntrue\n' >$root%{_bindir}/tool
printf '#! /usr/bin/env python3\n' >$root%{_bindir}/helper
chmod 755 $root%{_bindir}/*
cd $root%{_datadir}/%{name}
echo same >first; ln first second; ln first guide/third
for name in 'with space' 'br[ack]et' 100%% über de.txt tool.alt unwanted .hidden a.1 b.2 c.3; do echo "$name" >"$name"; done
: >nothing; ln -s first link; ln -s /nowhere dangling; mkfifo pipe
echo setting >$root/etc/%{name}/main.conf; echo optional >$root/etc/%{name}/optional.conf; echo state >$root/etc/%{name}/state
echo .TH >$root%{_mandir}/man1/tool.1; ln -s tool.1 $root%{_mandir}/man1/alias.1; ln $root%{_mandir}/man1/{tool,twin}.1
printf 'v=1.2\nName: f\nDescription: d\nVersion: ${v}\n' >$root%{_libdir}/pkgconfig/features.pc
cd - >/dev/null
printf '# a comment\n%%%%{_datadir}/%{name}/[ab].?\n%%%%doc %{_datadir}/%{name}/c.3\n' | sed 's/%%%%/%%/' >listed
echo 'echo from a file' >tail.sh
printf '%%s\n' '%%package late' 'Summary: Generated' '%%description late' Late. '%%files late' >%{specpartsdir}/late.specpart

%pretrans -p <lua>
print("before all")

%pre
echo "${1%%%%.*}" 'quotes "stay"'

%post -f tail.sh
echo installed

%preun -p /bin/true

%postun -p "/bin/sh -e"
echo removed

%posttrans -e
echo %%{_bindir}

%verifyscript
true

%triggerin -- bash >= 4, zsh
echo shell

%triggerun -p /bin/bash -- bash
echo going

%triggerprein -n other -- dash
echo first

%triggerpostun -- ksh

%filetriggerin -P 500 -- %{_libdir} /opt
ldconfig

%transfiletriggerpostun -p <lua> -- /usr/share
print("after all")

%files -f listed
%defattr(-, root, wheel, 750)
%license COPYING
%doc README notes
%attr(4755, -, daemon) %{_bindir}/tool
%caps(cap_net_raw,cap_net_admin+ep) %{_bindir}/helper
%dir /etc/%{name}
%config(noreplace) %verify(not md5 size mtime) /etc/%{name}/main.conf
%config(missingok) /etc/%{name}/optional.conf
%ghost /etc/%{name}/state
%ghost %attr(600, nobody, -) /etc/%{name}/absent
%docdir %{_datadir}/%{name}/guide
%{_datadir}/%{name}/{empty,guide}
%{_datadir}/%{name}/first
%readme %{_datadir}/%{name}/second
"%{_datadir}/%{name}/with space"
"%{_datadir}/%{name}/br[ack]et"
%{_datadir}/%{name}/100%%
%artifact %{_datadir}/%{name}/über
%lang(de,de_AT) %{_datadir}/%{name}/de.txt
%{_datadir}/%{name}/.h*
%missingok %{_datadir}/%{name}/nothing
%{_datadir}/%{name}/*in[gk]
%exclude %{_datadir}/%{name}/unwanted
%{_datadir}/%{name}/pipe
%{_libdir}/pkgconfig/*.pc
%{_mandir}/man1/*

%files -n other
%{_datadir}/%{name}/tool.alt

%files empty

%changelog
* Tue Mar  5 10:20:30 UTC 2024 The test suite - 2:1.2~rc1-3
- A full date.
- A second line.

* Mon Jan 01 2024 The test suite
- A bare date.
