Name:          stack-report
Version:       1.0
Release:       1%{?dist}
Summary:       Says which versions this site's GPU stack has
License:       MIT OR Apache-2.0
BuildArch:     noarch
BuildRequires: stack-probe
BuildRequires: cudnn-cuda12-devel

%description
A list of versions, for a node's message of the day.

%install
mkdir -p %{buildroot}%{_datadir}
{ stack-probe; echo "cuDNN $(pkg-config --modversion cudnn-cuda12)"; } >%{buildroot}%{_datadir}/stack-report

%files
%{_datadir}/stack-report
