# Triggers are rare and come in bursts, so these rules count events in a window instead of taking rates.
groups:
  - name: skylocator
    rules:
      - alert: SkylocatorDown
        expr: up{job="skylocator"} == 0 or absent(skylocator_workers_ready)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: The service does not answer.}
      - alert: SkylocatorNoWorkers
        expr: skylocator_workers_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: No worker is ready to make a map.}
      - alert: SkylocatorRequestsLost
        expr: increase(skylocator_requests_total{outcome=~"error|overloaded"}[10m]) > 0
        labels: {severity: critical}
        annotations: {summary: A trigger got no map through the service's own fault.}
      - alert: SkylocatorTriggersRefused
        expr: increase(skylocator_requests_total{outcome=~"unreadable|unusable|too_large|unauthorized|timeout"}[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: A trigger was refused. The log gives the cause.}
      - alert: SkylocatorSlow
        expr: histogram_quantile(0.9, sum by (le) (increase(skylocator_request_duration_seconds_bucket[10m]))) > 1
        labels: {severity: warning}
        annotations: {summary: One map in ten takes more than a second.}
      - alert: SkylocatorWorkerDied
        expr: increase(skylocator_worker_restarts_total[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: A worker died and was replaced.}
      - alert: SkylocatorGpuFailed
        expr: skylocator_gpu_errors_total > 0
        labels: {severity: warning}
        annotations: {summary: The GPU failed. The network runs on the CPU until a restart.}
      - alert: SkylocatorInconsistentTrigger
        expr: increase(skylocator_flagged_triggers_total{flag="inconsistent"}[10m]) > 0
        labels: {severity: info}
        annotations: {summary: No single source fits a trigger's detectors.}
      - alert: SkylocatorDamagedData
        expr: increase(skylocator_cautions_total{flag=~"gap|excess_noise|doubtful_detector|inconsistent|short_series|no_sensitivity"}[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.detector }}'s data were flagged {{ $labels.flag }}. The log gives the cause."}
      - alert: SkylocatorDoubtfulRequest
        expr: increase(skylocator_flagged_triggers_total{flag=~"wrong_band|poor_template|no_series|no_distance|prior_excludes_source|ignored_option"}[10m]) > 0
        labels: {severity: info}
        annotations: {summary: "A trigger was flagged {{ $labels.flag }}. The log gives the cause."}
      - alert: SkylocatorNoMasses
        expr: increase(skylocator_flagged_triggers_total{flag="no_masses"}[10m]) > 0
        labels: {severity: info}
        annotations: {summary: "No masses were found to fit a trigger, so it got its template's map."}
