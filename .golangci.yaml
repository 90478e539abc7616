version: "2"

run:
  build-tags: [cluster, deploy]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - forbidigo
    - gocritic
    - gocyclo
    - importas
    - intrange
    - loggercheck
    - misspell
    - nilerr
    - nolintlint
    - nosprintfhostport
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    # The layers and the purity that docs/development/architecture.md describes.
    depguard:
      rules:
        execute:
          files: ['**/loadbalancer/execute/*']
          deny:
            - {pkg: github.com/oxideccm/oxide-ccm/internal/loadbalancer$, desc: imports point down}
        plan:
          files: ['**/loadbalancer/plan/*']
          deny:
            - {pkg: github.com/oxideccm/oxide-ccm/internal/loadbalancer$, desc: imports point down}
            - {pkg: github.com/oxideccm/oxide-ccm/internal/loadbalancer/execute$, desc: imports point down}
        addresses:
          files: ['**/loadbalancer/addresses/*']
          deny:
            - {pkg: github.com/oxideccm/oxide-ccm/internal/loadbalancer$, desc: imports point down}
            - {pkg: github.com/oxideccm/oxide-ccm/internal/loadbalancer/execute$, desc: imports point down}
            - {pkg: github.com/oxideccm/oxide-ccm/internal/loadbalancer/plan$, desc: imports point down}
        request:
          files: ['**/loadbalancer/request/*']
          deny:
            - {pkg: github.com/oxideccm/oxide-ccm/internal/loadbalancer$, desc: imports point down}
            - {pkg: github.com/oxideccm/oxide-ccm/internal/loadbalancer/execute$, desc: imports point down}
            - {pkg: github.com/oxideccm/oxide-ccm/internal/loadbalancer/plan$, desc: imports point down}
            - {pkg: github.com/oxideccm/oxide-ccm/internal/loadbalancer/addresses$, desc: imports point down}
        nodeinit:
          files: ['**/nodeinit/plan/*', '**/nodeinit/hook/*']
          deny:
            - {pkg: github.com/oxideccm/oxide-ccm/internal/nodeinit$, desc: imports point down}
        bottom:
          files: ['**/loadbalancer/placement/*', '**/internal/ownership/*', '**/internal/reasons/*']
          deny:
            - {pkg: github.com/oxideccm/oxide-ccm/internal/loadbalancer, desc: imports point down}
        pure:
          files: ['**/loadbalancer/plan/*', '**/loadbalancer/placement/*', '**/loadbalancer/request/*', '**/internal/ownership/*', '**/internal/reasons/*', '**/nodeinit/plan/*', '!$test']
          deny:
            - {pkg: context, desc: a pure package makes no call}
            - {pkg: net/http, desc: a pure package makes no call}
            - {pkg: os, desc: a pure package makes no call}
            - {pkg: k8s.io/client-go, desc: a pure package makes no call}
            - {pkg: sync, desc: a pure package has no goroutine or lock}
            - {pkg: golang.org/x/sync, desc: a pure package has no goroutine or lock}
            - {pkg: math/rand, desc: a pure package gives one result for one input}
            - {pkg: crypto/rand, desc: a pure package gives one result for one input}
            - {pkg: log, desc: a pure package returns what is to be reported}
            - {pkg: k8s.io/klog, desc: a pure package returns what is to be reported}
            - {pkg: k8s.io/component-base/metrics, desc: a pure package returns what is to be reported}
            - {pkg: github.com/oxideccm/oxide-ccm/internal/metrics, desc: a pure package returns what is to be reported}
    forbidigo:
      analyze-types: true
      forbid:
        - {pattern: '^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$', msg: a pure package is told the time}
        - {pattern: '^metav1\.Now|^v1\.Now', msg: a pure package is told the time}
        - {pattern: '^(oxideapi\.Client|inventory\.Inventory|addresses\.Cache|kube\.(Reporter|Refusals)|heartbeat\.Tracker|instances\.Matcher|hook\.Client)\b', msg: a pure package is given values}
        - {pattern: '^(fmt\.Print(f|ln)?|print|println)$', msg: a pure package returns what is to be reported}
    exhaustive:
      default-signifies-exhaustive: true
    gocyclo:
      min-complexity: 25
    importas:
      alias:
        - {pkg: 'k8s.io/api/(\w+)/(v\w+)', alias: $1$2}
        - {pkg: k8s.io/apimachinery/pkg/apis/meta/v1, alias: metav1}
        - {pkg: k8s.io/apimachinery/pkg/api/errors, alias: apierrors}
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      - {linters: [forbidigo], path-except: 'internal/(loadbalancer/(plan|placement|request)|nodeinit/plan|ownership|reasons)/'}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
