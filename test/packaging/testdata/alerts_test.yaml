rule_files: [../../../deploy/chart/files/alerts.yaml]
# Each test lists all the alerts that fire, so it also shows that no other does. Only the first has the series that end the absent alerts.
tests:
  - name: pods that run are quiet, and pods that are down or gone are not
    interval: 1m
    input_series:
      - {series: 'coredns_clusterset_synced{job="dns",instance="a"}', values: 1x20 stale}
      - {series: 'coredns_clusterset_synced{job="dns",instance="b"}', values: 1x10 stale}
      - {series: 'up{job="dns",instance="a"}', values: 1x20 stale}
      - {series: 'up{job="dns",instance="b"}', values: 1x10 0x9 stale}
      - {series: 'clusterset_controller_leader{job="controller",instance="c"}', values: 1x20 stale}
      - {series: 'clusterset_controller_leader{job="controller",instance="d"}', values: 0x10 stale}
      - {series: 'up{job="controller",instance="c"}', values: 1x20 stale}
      - {series: 'up{job="controller",instance="d"}', values: 1x10 0x9 stale}
      - {series: 'up{job="dns",instance="another-program"}', values: 0x30}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS)
        eval_time: 10m
        exp_samples: []
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="ClustersetDNSDown",instance="b"}', value: 1}
          - {labels: '{alertname="ClustersetControllerDown",instance="d"}', value: 1}
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 22m
        exp_samples:
          - {labels: '{alertname="ClustersetDNSAbsent"}', value: 1}
          - {labels: '{alertname="ClustersetControllerAbsent"}', value: 1}
  - name: SERVFAIL counts from the plugin and from the forwarder, above 1% and only in our zone
    interval: 1m
    input_series:
      - {series: 'coredns_clusterset_answers_total{job="well",result="answer"}', values: 0+1000x20}
      - {series: 'coredns_clusterset_answers_total{job="well",result="servfail"}', values: 0+5x20}
      - {series: 'coredns_clusterset_answers_total{job="idle",result="servfail"}', values: 0x20}
      - {series: 'coredns_clusterset_answers_total{job="ill",result="answer"}', values: 0+1000x20}
      - {series: 'coredns_clusterset_answers_total{job="ill",result="servfail"}', values: 0+50x20}
      - {series: 'coredns_dns_responses_total{job="forwarder",zone="clusterset.local.",rcode="SERVFAIL"}', values: 0+10x20}
      - {series: 'coredns_dns_responses_total{job="bad-upstream",zone=".",rcode="SERVFAIL"}', values: 0+10x20}
      - {series: 'coredns_dns_responses_total{job="bad-upstream",zone="clusterset.local.",rcode="NOERROR"}', values: 0+10x20}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing", alertname!~".*Absent"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="ClustersetLookupsFailing",job="ill"}', value: 1}
          - {labels: '{alertname="ClustersetLookupsFailing",job="forwarder"}', value: 1}
  - name: a service without a backend and failing checks count only when they last
    interval: 1m
    input_series:
      - {series: 'coredns_clusterset_no_backend{job="well",service_namespace="shop",service_name="web"}', values: _x7 1x3}
      - {series: 'coredns_clusterset_no_backend{job="ill",service_namespace="shop",service_name="db"}', values: 1x10}
      - {series: 'clusterset_controller_checked_endpoints{job="well",result="passing"}', values: 9x10}
      - {series: 'clusterset_controller_checked_endpoints{job="well",result="failing"}', values: 0x7 1x3}
      - {series: 'clusterset_controller_checked_endpoints{job="ill",result="failing"}', values: 1x10}
    promql_expr_test:
      - expr: count by (alertname, job, service_name) (ALERTS{alertstate="firing", alertname!~".*Absent"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="ClustersetServiceHasNoBackend",job="ill",service_name="db"}', value: 1}
          - {labels: '{alertname="ClustersetChecksFailing",job="ill"}', value: 1}
  - name: a drain alerts after a day, unless it has ended
    interval: 5m
    input_series:
      - {series: 'clusterset_controller_drain_start_time_seconds{job="a",member="forgotten"}', values: 0x300}
      - {series: 'clusterset_controller_drain_start_time_seconds{job="a",member="later"}', values: _x24 7200x276}
      - {series: 'clusterset_controller_drain_start_time_seconds{job="a",member="ended"}', values: 0x200 stale}
    promql_expr_test:
      - expr: count by (alertname, member) (ALERTS{alertname!~".*Absent"})
        eval_time: 23h55m
        exp_samples: []
      - expr: count by (alertname, member) (ALERTS{alertstate="firing", alertname!~".*Absent"})
        eval_time: 24h5m
        exp_samples:
          - {labels: '{alertname="ClustersetDrainedForADay",member="forgotten"}', value: 1}
  - name: a replica that is not synced, stale data, failed allocations and dropped parts
    interval: 1m
    input_series:
      - {series: 'coredns_clusterset_synced{job="well"}', values: 0 1x70}
      - {series: 'coredns_clusterset_data_age_seconds{job="well"}', values: 60x70}
      - {series: 'coredns_clusterset_dropped_parts{job="well",reason="name"}', values: 1x30 0x40}
      - {series: 'coredns_clusterset_allocations_total{job="well",outcome="assigned"}', values: 0+1x70}
      - {series: 'coredns_clusterset_synced{job="ill"}', values: 0x70}
      - {series: 'coredns_clusterset_data_age_seconds{job="ill"}', values: 0+60x70}
      - {series: 'coredns_clusterset_dropped_parts{job="ill",reason="name"}', values: 1x70}
      - {series: 'coredns_clusterset_allocations_total{job="ill",outcome="pool_full"}', values: 0+1x70}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing", alertname!~".*Absent"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="ClustersetNotSynced",job="ill"}', value: 1}
          - {labels: '{alertname="ClustersetDataStale",job="ill"}', value: 1}
          - {labels: '{alertname="ClustersetDroppedParts",job="ill"}', value: 1}
          - {labels: '{alertname="ClustersetAllocationFailed",job="ill"}', value: 1}
  - name: a read-only install is quiet, and one that allocates without a leader is not
    interval: 1m
    input_series:
      - {series: 'coredns_clusterset_allocator_leader{job="read-only"}', values: 0x20}
      - {series: 'coredns_clusterset_allocator_leader{job="writing"}', values: 0x20}
      - {series: 'coredns_clusterset_allocations_total{job="writing",outcome="assigned"}', values: 3x20}
      - {series: 'coredns_clusterset_pool_size{job="writing",family="IPv4"}', values: 100x20}
      - {series: 'coredns_clusterset_pool_used{job="writing",family="IPv4"}', values: 80x20}
      - {series: 'coredns_clusterset_pool_quarantined{job="writing",family="IPv4"}', values: 11x20}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing", alertname!~".*Absent"})
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="ClustersetNoAllocator",job="writing"}', value: 1}
          - {labels: '{alertname="ClustersetPoolNearlyFull",job="writing"}', value: 1}
  - name: one replica that works is enough, and a leader that cannot watch is not
    interval: 1m
    input_series:
      - {series: 'clusterset_controller_leader{job="well",pod="a"}', values: 1x20}
      - {series: 'clusterset_controller_cluster_up{job="well",pod="a"}', values: 1x20}
      - {series: 'clusterset_controller_hub_fault{job="well",pod="a",cause="unreachable"}', values: 0x20}
      - {series: 'clusterset_controller_hub_fault{job="well",pod="b",cause="unreachable"}', values: 1x20}
      - {series: 'clusterset_controller_leader{job="ill",pod="a"}', values: 1x20}
      - {series: 'clusterset_controller_cluster_up{job="ill",pod="a"}', values: 0x20}
      - {series: 'clusterset_controller_hub_fault{job="ill",pod="a",cause="unreachable"}', values: 1x20}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing", alertname!~".*Absent"})
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="ClustersetNoController",job="ill"}', value: 1}
          - {labels: '{alertname="ClustersetHubUnreachable",job="ill"}', value: 1}
  - name: each fault of a credential has an alert of its own, from the controller or from the plugin
    interval: 1m
    input_series:
      - {series: 'clusterset_controller_hub_credential_remaining_ratio{job="renewed"}', values: 0.9x20}
      - {series: 'coredns_clusterset_hub_credential_remaining_ratio{job="stale"}', values: 0.4x20}
      - {series: 'coredns_clusterset_hub_fault{job="expired",cause="expired"}', values: 1x20}
      - {series: 'coredns_clusterset_hub_fault{job="expired",cause="unreachable"}', values: 0x20}
      - {series: 'clusterset_controller_hub_fault{job="revoked",cause="revoked"}', values: 1x20}
      - {series: 'clusterset_controller_hub_fault{job="federated",cause="untrusted"}', values: 1x20}
      - {series: 'coredns_clusterset_hub_fault{job="rotated",cause="certificate"}', values: 1x20}
      - {series: 'clusterset_controller_hub_fault{job="twin",cause="id_taken"}', values: 1x20}
      - {series: 'clusterset_controller_members{job="bereft",state="silent"}', values: 1x20}
      - {series: 'clusterset_controller_members{job="renewed",state="drained"}', values: 1x20}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing", alertname!~".*Absent"})
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="ClustersetCredentialNotRenewed",job="stale"}', value: 1}
          - {labels: '{alertname="ClustersetCredentialExpired",job="expired"}', value: 1}
          - {labels: '{alertname="ClustersetCredentialRevoked",job="revoked"}', value: 1}
          - {labels: '{alertname="ClustersetCredentialRevoked",job="federated"}', value: 1}
          - {labels: '{alertname="ClustersetHubCertificate",job="rotated"}', value: 1}
          - {labels: '{alertname="ClustersetClusterIDTaken",job="twin"}', value: 1}
          - {labels: '{alertname="ClustersetMemberSilent",job="bereft"}', value: 1}
  - name: a member that has stopped answering alerts soon, and one that never has after an hour
    interval: 1m
    input_series:
      - {series: 'clusterset_controller_member_reach{job="well",member="west",reach="reachable"}', values: 1x70}
      - {series: 'clusterset_controller_member_reach{job="well",member="west",reach="unreachable"}', values: 0x70}
      - {series: 'clusterset_controller_member_reach{job="cut",member="west",reach="unreachable"}', values: 1x70}
      - {series: 'clusterset_controller_member_reach{job="blind",member="west",reach="unprobed"}', values: 1x70}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing", alertname!~".*Absent"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="ClustersetMemberUnreachable",job="cut"}', value: 1}
      - expr: count by (alertname, job) (ALERTS{alertstate="firing", alertname!~".*Absent"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="ClustersetMemberUnreachable",job="cut"}', value: 1}
          - {labels: '{alertname="ClustersetMemberUnprobed",job="blind"}', value: 1}
  - name: trouble with single services counts only when it lasts
    interval: 1m
    input_series:
      - {series: 'clusterset_controller_exports{job="well",state="ready"}', values: 5x40}
      - {series: 'clusterset_controller_exports{job="well",state="invalid"}', values: 1x10 0x30}
      - {series: 'clusterset_controller_syncs_total{job="well",stage="import",result="done"}', values: 0+9x40}
      - {series: 'clusterset_controller_syncs_total{job="well",stage="import",result="failed"}', values: 0x10 3x30}
      - {series: 'clusterset_controller_unreadable_records{job="well"}', values: 0x40}
      - {series: 'clusterset_controller_exports{job="ill",state="invalid"}', values: 1x40}
      - {series: 'clusterset_controller_syncs_total{job="ill",stage="import",result="failed"}', values: 0+1x40}
      - {series: 'clusterset_controller_unreadable_records{job="ill"}', values: 1x40}
      - {series: 'clusterset_controller_excess_records{job="well",member="west"}', values: 0x40}
      - {series: 'clusterset_controller_excess_records{job="ill",member="west"}', values: 1x40}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing", alertname!~".*Absent"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="ClustersetExportsNotReady",job="ill"}', value: 1}
          - {labels: '{alertname="ClustersetUnreadableRecords",job="ill"}', value: 1}
          - {labels: '{alertname="ClustersetMemberPastLimit",job="ill"}', value: 1}
          - {labels: '{alertname="ClustersetSyncsFailing",job="ill"}', value: 1}
