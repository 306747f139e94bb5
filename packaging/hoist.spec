# packaging/build defines `release_version`, and gives the compiled program as the source.
Name:    hoist
Version: %{release_version}
Release: 1
Summary: Packages the GPU software stack
License: MIT OR Apache-2.0
Source0: hoist
Source1: README.md
Source2: LICENSE-MIT
Source3: LICENSE-APACHE

%description
hoist builds RPM specs, Pmodules blocks, Spack recipes and vendor downloads
into packages and module trees, and says whether the result will run on the
nodes of a cluster.

%prep
%setup -c -T
cp %{SOURCE1} %{SOURCE2} %{SOURCE3} .

%install
install -D %{SOURCE0} %{buildroot}%{_bindir}/hoist
cd %{buildroot}%{_prefix}
bin/hoist manual share/man/man1
mkdir -p share/bash-completion/completions share/zsh/site-functions share/fish/vendor_completions.d libexec/hoist
bin/hoist completions bash >share/bash-completion/completions/hoist
bin/hoist completions zsh >share/zsh/site-functions/_hoist
bin/hoist completions fish >share/fish/vendor_completions.d/hoist.fish
# These stand in for their tools only for a user who puts their directory on PATH.
for tool in modbuild rpmbuild rpmrebuild rpmspec; do ln -s ../../bin/hoist libexec/hoist/$tool; done

%files
%license LICENSE-MIT LICENSE-APACHE
%doc README.md
%{_bindir}/hoist
%{_prefix}/libexec/hoist
%{_mandir}/man1/hoist*
%{_datadir}/bash-completion/completions/hoist
%{_datadir}/zsh/site-functions/_hoist
%{_datadir}/fish/vendor_completions.d/hoist.fish
