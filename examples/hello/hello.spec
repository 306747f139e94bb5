Name:    hello
Version: 1.0
Release: 1%{?dist}
Summary: Says which GPU driver this machine has
License: MIT OR Apache-2.0
Source:  hello.c

%description
A small program to try hoist on.

%prep
%setup -c -T
cp %{SOURCE0} .

%build
cc %{optflags} -o hello hello.c

%install
install -D hello %{buildroot}%{_bindir}/hello

%files
%{_bindir}/hello
