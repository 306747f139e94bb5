# NVIDIA's cuDNN archive as runtime, devel and static packages. The benchmarks build this spec.
%global cuda_major 12
%global debug_package %{nil}
%global __strip /bin/true
%global _build_id_links none

%ifarch aarch64
%global platform linux-sbsa
%else
%global platform linux-%{_target_cpu}
%endif
%global archive cudnn-%{platform}-%{version}_cuda%{cuda_major}-archive

Name:          cudnn
Version:       9.6.0.74
Release:       1%{?dist}
Summary:       GPU primitives for deep neural networks
License:       LicenseRef-NVIDIA-cuDNN
Source:        https://developer.download.nvidia.com/compute/cudnn/redist/cudnn/%{platform}/%{archive}.tar.xz
ExclusiveArch: x86_64 aarch64

%description
The shared libraries of cuDNN, for CUDA %{cuda_major}.

%package devel
Summary:       Headers for cuDNN
Requires:      %{name}%{?_isa} = %{version}-%{release}

%description devel
What compiling against cuDNN takes.

%package static
Summary:       Archives for linking cuDNN statically
Requires:      %{name}-devel%{?_isa} = %{version}-%{release}

%description static
The static libraries of cuDNN.

%prep
%setup -q -n %{archive}

%install
install -d %{buildroot}%{_prefix}
cp -a lib %{buildroot}%{_libdir}
cp -a include %{buildroot}%{_includedir}
chmod 755 %{buildroot}%{_libdir}/*.so.*

%files
%license LICENSE
%{_libdir}/*.so.*

%files devel
%{_includedir}/*.h
%{_libdir}/*.so

%files static
%{_libdir}/*.a
