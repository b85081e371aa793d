version: "2"
linters:
  default: standard
  enable: [depguard, errorlint, gocritic, misspell, nolintlint, revive, unconvert, unparam, usetesting]
  settings:
    # Imports point down this list. A rule says all that its files may import from this module.
    #   cli > admin > submit, host > config > gridengine, hardware > sys > hint, text
    depguard:
      rules:
        main:
          files: ["${config-path}/*.go"]
          list-mode: lax
          allow: [gpusensor/internal/cli]
          deny: &the-rest
            - pkg: gpusensor/
              desc: imports point down the list in .golangci.yml
        cli:
          files: ["${config-path}/internal/cli/**"]
          list-mode: lax
          allow:
            - gpusensor/internal/admin
            - gpusensor/internal/submit
            - gpusensor/internal/host
            - gpusensor/internal/config
            - gpusensor/internal/gridengine
            - gpusensor/internal/hardware
            - gpusensor/internal/sys
            - gpusensor/internal/hint
            - gpusensor/internal/text
            - gpusensor/sensor
            - gpusensor/qconf
            - gpusensor/internal/testing
          deny: *the-rest
        admin:
          files: ["${config-path}/internal/admin/**"]
          list-mode: lax
          allow:
            - gpusensor/internal/admin
            - gpusensor/internal/submit
            - gpusensor/internal/host
            - gpusensor/internal/config
            - gpusensor/internal/gridengine
            - gpusensor/internal/hardware
            - gpusensor/internal/sys
            - gpusensor/internal/hint
            - gpusensor/internal/text
            - gpusensor/gpu$
            - gpusensor/sensor
            - gpusensor/qconf
            - gpusensor/complexgen
            - gpusensor/internal/testing
          deny: *the-rest
        submit:
          files: ["${config-path}/internal/submit/**"]
          list-mode: lax
          allow:
            - gpusensor/internal/submit
            - gpusensor/internal/config
            - gpusensor/internal/gridengine
            - gpusensor/internal/sys
            - gpusensor/internal/hint
            - gpusensor/internal/text
            - gpusensor/qconf
            - gpusensor/internal/testing
          deny: *the-rest
        host:
          files: ["${config-path}/internal/host/**"]
          list-mode: lax
          allow:
            - gpusensor/internal/host
            - gpusensor/internal/config
            - gpusensor/internal/gridengine
            - gpusensor/internal/hardware
            - gpusensor/internal/sys
            - gpusensor/internal/hint
            - gpusensor/internal/text
            - gpusensor/gpu$
            - gpusensor/sensor
            - gpusensor/qconf
            - gpusensor/internal/testing
          deny: *the-rest
        config:
          files: ["${config-path}/internal/config/**"]
          list-mode: lax
          allow:
            - gpusensor/internal/sys
            - gpusensor/internal/hint
            - gpusensor/internal/text
            - gpusensor/internal/testing
          deny: *the-rest
        gridengine:
          files: ["${config-path}/internal/gridengine/**"]
          list-mode: lax
          allow:
            - gpusensor/internal/gridengine
            - gpusensor/internal/sys
            - gpusensor/internal/hint
            - gpusensor/internal/text
            - gpusensor/gpu$
            - gpusensor/qconf
            - gpusensor/internal/testing
          deny: *the-rest
        hardware:
          files: ["${config-path}/internal/hardware/**"]
          list-mode: lax
          allow:
            - gpusensor/internal/hardware
            - gpusensor/internal/sys
            - gpusensor/internal/hint
            - gpusensor/gpu$
            - gpusensor/internal/testing
          deny: *the-rest
        sys:
          files: ["${config-path}/internal/sys/**"]
          list-mode: lax
          allow:
            - gpusensor/internal/sys
            - gpusensor/internal/hint
            - gpusensor/internal/text
            - gpusensor/internal/testing
          deny: *the-rest
        # The public packages. Only gpu/live may reach the driver, and with it cgo.
        sensor:
          files: ["${config-path}/sensor/**"]
          list-mode: lax
          allow:
            - gpusensor/sensor
            - gpusensor/gpu$
            - gpusensor/internal/gridengine/attribute
            - gpusensor/internal/text
            - gpusensor/internal/testing
          deny: *the-rest
        qconf:
          files: ["${config-path}/qconf/**"]
          list-mode: lax
          allow:
            - gpusensor/qconf
            - gpusensor/internal/gridengine/cell
            - gpusensor/internal/hint
            - gpusensor/internal/testing
          deny: *the-rest
        complexgen:
          files: ["${config-path}/complexgen/**"]
          list-mode: lax
          allow:
            - gpusensor/complexgen
            - gpusensor/sensor
            - gpusensor/qconf
            - gpusensor/internal/hint
            - gpusensor/internal/testing
          deny: *the-rest
        live:
          files: ["${config-path}/gpu/live/**"]
          list-mode: lax
          allow:
            - gpusensor/gpu/live
            - gpusensor/gpu$
            - gpusensor/internal/hardware/driver
            - gpusensor/internal/hardware/source
            - gpusensor/internal/testing
          deny: *the-rest
        # This holds for hint, text and gpu, and for a new directory until it has a rule.
        leaves:
          files:
            - "$all"
            - "!${config-path}/*.go"
            - "!${config-path}/internal/cli/**"
            - "!${config-path}/internal/admin/**"
            - "!${config-path}/internal/submit/**"
            - "!${config-path}/internal/host/**"
            - "!${config-path}/internal/config/**"
            - "!${config-path}/internal/gridengine/**"
            - "!${config-path}/internal/hardware/**"
            - "!${config-path}/internal/sys/**"
            - "!${config-path}/sensor/**"
            - "!${config-path}/qconf/**"
            - "!${config-path}/complexgen/**"
            - "!${config-path}/gpu/live/**"
            - "!${config-path}/internal/testing/**"
            - "!${config-path}/gpu/example_test.go"
          list-mode: lax
          allow:
            - gpusensor/internal/testing
          deny: *the-rest
        testing:
          files: ["$all", "!$test", "!${config-path}/internal/testing/**"]
          list-mode: lax
          deny:
            - pkg: gpusensor/internal/testing
              desc: only tests may import it
    misspell:
      ignore-rules: [utilisation]
    usetesting:
      os-mkdir-temp: false
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
