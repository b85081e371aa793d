# Read by packaging/packages, in whose staging directory the paths are.
name: gpusensor
version: ${PACKAGE_VERSION}
version_schema: none
arch: ${PACKAGE_ARCH}
section: admin
maintainer: The gpusensor project
license: Apache-2.0
description: NVIDIA GPUs as a first-class resource in Grid Engine
contents:
  - {src: usr/bin/gpusensor, dst: /usr/bin/gpusensor}
  - {src: usr/bin/gpusensor-hook, dst: /usr/bin/gpusensor-hook}
  - {src: gpusensor, dst: /usr/bin/gpusensor-shepherd, type: symlink}
  - {src: gpusensor, dst: /usr/bin/gpusensor-jsv, type: symlink}
  - {src: usr/share/doc/gpusensor, dst: /usr/share/doc/gpusensor, type: tree}
  - {src: usr/share/gpusensor, dst: /usr/share/gpusensor, type: tree}
  - {src: usr/share/man/man1/gpusensor.1, dst: /usr/share/man/man1/gpusensor.1}
  - {src: usr/share/bash-completion/completions/gpusensor, dst: /usr/share/bash-completion/completions/gpusensor}
  - {src: usr/share/zsh/site-functions/_gpusensor, dst: /usr/share/zsh/site-functions/_gpusensor, packager: rpm}
  - {src: usr/share/zsh/site-functions/_gpusensor, dst: /usr/share/zsh/vendor-completions/_gpusensor, packager: deb}
  - {src: usr/share/fish/vendor_completions.d/gpusensor.fish, dst: /usr/share/fish/vendor_completions.d/gpusensor.fish}
  - {src: etc/profile.d/gpusensor.sh, dst: /etc/profile.d/gpusensor.sh, type: config|noreplace}
  - {src: etc/profile.d/gpusensor.csh, dst: /etc/profile.d/gpusensor.csh, type: config|noreplace}
  - {src: etc/logrotate.d/gpusensor, dst: /etc/logrotate.d/gpusensor, type: config|noreplace}
scripts:
  preinstall: let_go
  preremove: before_removal
  postremove: after_removal
overrides:
  deb: {depends: [libc6 (>= 2.17)]}
  rpm: {depends: [glibc >= 2.17]}
