# Many small files and a few hundred libraries, installed as they come.
%global debug_package %{nil}
%global __strip /bin/true
%global _build_id_links none

Name:    science
Version: 1
Release: 1%{?dist}
Summary: Scientific Python wheels
License: BSD-3-Clause
Source:  science-1.tar.gz

%description
NumPy, SciPy and their relatives.

%prep
%setup -q

%install
mkdir -p %{buildroot}/opt
cp -a . %{buildroot}/opt/science

%files
/opt/science
