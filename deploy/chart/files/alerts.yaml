groups:
  - name: clusterset
    rules:
      - alert: ClustersetDNSAbsent
        expr: absent(coredns_clusterset_synced)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica of the plugin can be scraped, so lookups of clusterset names are likely to fail.
          description: Its pods are all down or gone, or Prometheus does not scrape them. Run `kubectl clusterset diagnose`.
      # A target counts as ours if it has had our metrics in the last day, since its job may have any name and other pods.
      - alert: ClustersetDNSDown
        expr: up == 0 and on (job, instance) max_over_time(coredns_clusterset_synced[1d])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica of the plugin cannot be scraped.
          description: Look at the pod's status and its log.
      # The second ratio is that of the cluster's own CoreDNS, which also fails queries if it cannot reach the plugin.
      - alert: ClustersetLookupsFailing
        expr: >-
          sum by (job) (rate(coredns_clusterset_answers_total{result="servfail"}[5m]))
            / sum by (job) (rate(coredns_clusterset_answers_total[5m])) > 0.01
          or sum by (job) (rate(coredns_dns_responses_total{zone="clusterset.local.", rcode="SERVFAIL"}[5m]))
            / sum by (job) (rate(coredns_dns_responses_total{zone="clusterset.local."}[5m])) > 0.01
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of the lookups of clusterset names end in SERVFAIL.
          description: "`kubectl clusterset diagnose` names the cause."
      - alert: ClustersetServiceHasNoBackend
        expr: max by (job, service_namespace, service_name) (coredns_clusterset_no_backend) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A service has no ready endpoint in a cluster that is known to be up, so connections to it are likely to fail.
          description: "`kubectl clusterset explain {{ $labels.service_name }}.{{ $labels.service_namespace }}` says why."
      - alert: ClustersetNotSynced
        expr: coredns_clusterset_synced == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A replica has never read its source, so it fails queries or answers from saved state.
          description: Its log names the cause; so does `kubectl clusterset diagnose`.
      - alert: ClustersetDataStale
        expr: coredns_clusterset_data_age_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: A replica has been cut off from the API server for over five minutes.
          description: It answers from its last snapshot, and misses every change.
      - alert: ClustersetNoAllocator
        expr: sum by (job) (coredns_clusterset_allocator_leader) == 0 and on (job) coredns_clusterset_allocations_total
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica holds the allocator's Lease.
          description: Assigned addresses still answer, but new imports get none.
      - alert: ClustersetPoolNearlyFull
        expr: max by (job, family) ((coredns_clusterset_pool_used + coredns_clusterset_pool_quarantined) / coredns_clusterset_pool_size) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 90% of the address pool is in use or in quarantine.
          description: Add a range to `allocate`.
      - alert: ClustersetAllocationFailed
        expr: sum by (job, outcome) (increase(coredns_clusterset_allocations_total{outcome=~"pool_full|no_family|denied|replaced|error"}[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: An import could not get or keep its address.
          description: The import's Events say why.
      - alert: ClustersetDroppedParts
        expr: max by (job, reason) (coredns_clusterset_dropped_parts) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Parts of some imports or slices are unusable, and are left out of the answers.
          description: "`kubectl clusterset diagnose` lists them."
  - name: clusterset-controller
    rules:
      # The chart leaves this rule out unless it installs the controller.
      - alert: ClustersetControllerAbsent
        expr: absent(clusterset_controller_leader)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica of the controller can be scraped, so this cluster is unlikely to fail over.
          description: Its pods are all down or gone, or Prometheus does not scrape them. Run `kubectl clusterset diagnose`.
      - alert: ClustersetControllerDown
        expr: up == 0 and on (job, instance) max_over_time(clusterset_controller_leader[1d])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica of the controller cannot be scraped.
          description: Look at the pod's status and its log.
      - alert: ClustersetNoController
        expr: sum by (job) (clusterset_controller_leader * clusterset_controller_cluster_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica of the controller both holds its Lease and can watch the cluster.
          description: Imports stay as they are, and no change is exported or imported. The controller's log names the cause.
      - alert: ClustersetMemberSilent
        expr: max by (job) (clusterset_controller_members{state="silent"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A member has stopped renewing its Lease, and is left out wherever another can take its place.
          description: "`kubectl clusterset members` names it."
      - alert: ClustersetMemberUnreachable
        expr: max by (job, member) (clusterset_controller_member_reach{reach="unreachable"}) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A member has stopped answering this cluster's probes, and is left out wherever another can take its place.
          description: "`kubectl clusterset diagnose` says how the probes fail."
      - alert: ClustersetMemberUnprobed
        expr: max by (job, member) (clusterset_controller_member_reach{reach="unprobed"}) == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: A member has not answered a probe, so a network fault between it and this cluster would go unnoticed.
          description: "`kubectl clusterset diagnose` says why."
      - alert: ClustersetChecksFailing
        expr: max by (job) (clusterset_controller_checked_endpoints{result="failing"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Some endpoints in other clusters are ready, but fail this cluster's check.
          description: "`kubectl clusterset status -A` lists them."
      - alert: ClustersetDrainedForADay
        expr: time() - min by (job, member, drained_service) (clusterset_controller_drain_start_time_seconds) > 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: A member, or one of its services, has been drained for over a day.
          description: "`kubectl clusterset members` says who drained it and why. Ask them before you undrain it."
      - alert: ClustersetExportsNotReady
        expr: max by (job, state) (clusterset_controller_exports{state!="ready"}) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Some ServiceExports are invalid, are not on the hub, or conflict with another cluster's.
          description: "`kubectl clusterset status -A` lists them."
      - alert: ClustersetUnreadableRecords
        expr: max by (job) (clusterset_controller_unreadable_records) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The hub has exports or slices that this controller cannot read.
          description: They are damaged, or a later release wrote them. The controller's log names each.
      - alert: ClustersetMemberPastLimit
        expr: max by (job, member) (clusterset_controller_excess_records) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A member exports more than this cluster will hold of one, so some of that is left out.
          description: Have it export less, or raise controller.memberLimit and the controller's memory.
      - alert: ClustersetSyncsFailing
        expr: sum by (job, stage) (rate(clusterset_controller_syncs_total{result="failed"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The controller keeps failing to export or import some service.
          description: Its log names the service and the cause.
  # The controller and the plugin's hub option both have these metrics.
  - name: clusterset-hub
    rules:
      - alert: ClustersetHubUnreachable
        expr: min by (job) (clusterset_controller_hub_fault{cause="unreachable"} or coredns_clusterset_hub_fault{cause="unreachable"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica can reach the hub.
          description: Other clusters' endpoints go stale here, and they take this cluster for silent if the hub is up.
      - alert: ClustersetHubCertificate
        expr: max by (job) (clusterset_controller_hub_fault{cause="certificate"} or coredns_clusterset_hub_fault{cause="certificate"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The hub's certificate is not one that this cluster trusts.
          description: Its CA or its address has changed, or something else answers in its place. `kubectl clusterset diagnose` says what to do.
      - alert: ClustersetCredentialNotRenewed
        expr: max by (job) (clusterset_controller_hub_credential_remaining_ratio or coredns_clusterset_hub_credential_remaining_ratio) < 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The token for the hub is past half of its life, and nothing has renewed it.
          description: "`kubectl clusterset diagnose` says why, and when it ends."
      - alert: ClustersetCredentialExpired
        expr: max by (job) (clusterset_controller_hub_fault{cause="expired"} or coredns_clusterset_hub_fault{cause="expired"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The token for the hub has expired.
          description: Run `kubectl clusterset join` again, or apply a new invitation.
      - alert: ClustersetCredentialRevoked
        expr: max by (job, cause) (clusterset_controller_hub_fault{cause=~"revoked|untrusted|denied"} or coredns_clusterset_hub_fault{cause=~"revoked|untrusted|denied"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The hub no longer accepts this cluster's account.
          description: "`kubectl clusterset diagnose` says why, and how to join again."
      - alert: ClustersetClusterIDTaken
        expr: max by (job) (clusterset_controller_hub_fault{cause="id_taken"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Another cluster has this one's ID on the hub, so this one exports nothing.
          description: Give it an ID of its own or, if the other is gone for good, follow `kubectl clusterset diagnose`.
