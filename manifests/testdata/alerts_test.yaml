# For `promtool test rules`. Each test lists every alert that fires.
rule_files: [../chart/files/alerts.yaml]
tests:
  - name: a healthy install is quiet, with a standby syncer and old failures
    interval: 1m
    input_series:
      - &registered {series: 'nodewake_registration_in_step{pod="a"}', values: 1x120}
      - &synced {series: 'nodewake_sync_last_success_timestamp_seconds{pod="a"}', values: 0+60x120}
      - {series: 'nodewake_sync_last_success_timestamp_seconds{pod="standby"}', values: 0x120}
      - {series: nodewake_inventory_timestamp_seconds, values: 0+60x120}
      - {series: nodewake_certificate_expiry_timestamp_seconds, values: 2592000x120}
      - {series: nodewake_config_valid, values: 1x120}
      - {series: 'nodewake_reviews_total{pool="gpu", outcome="pinned"}', values: 0+9x120}
      - {series: 'nodewake_reviews_total{pool="", outcome="error"}', values: 0x120}
      - {series: 'nodewake_sync_skipped_tags{nodegroup="gpu"}', values: 0x120}
      - {series: 'nodewake_sync_reverted_tags_total{nodegroup="gpu"}', values: 0x60 1x59}
      - {series: nodewake_wake_steering, values: 1x120}
      - {series: 'nodewake_wake_pool_healthy_groups{pool="gpu"}', values: 2x100 0x3 2x15}
      - {series: 'nodewake_wake_held_pods{pool="gpu"}', values: 0x100 3x9 0x9}
      - {series: 'nodewake_wake_failed_launches_total{nodegroup="spot", reason="NoCapacity"}', values: 0+1x120}
      - {series: 'nodewake_wake_fallbacks_total{pool="gpu"}', values: 1x120}
      - {series: 'nodewake_wake_node_seconds_bucket{pool="gpu", le="180"}', values: 0+9x120}
      - {series: 'nodewake_wake_node_seconds_bucket{pool="gpu", le="+Inf"}', values: 0+10x120}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="pods.nodewake.io"}', values: 4x120}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="other.example.com"}', values: 0+1x120}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 2h, exp_samples: []}

  - name: the very first failure is seen, and later forgotten
    interval: 1m
    input_series:
      - *registered
      - *synced
      - {series: 'apiserver_admission_webhook_fail_open_count{name="pods.nodewake.io"}', values: _x30 1x90}
      - {series: 'apiserver_admission_webhook_rejection_count{name="gpu.nodewake.io", error_type="calling_webhook_error"}', values: _x30 1x90}
      - {series: 'nodewake_pods_caught_up_total{pool="gpu"}', values: _x30 1x90}
      - {series: 'nodewake_reviews_total{outcome="error"}', values: _x30 1x90}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 32m
        exp_samples: &unrouted
          - {labels: '{alertname="NodewakeWebhookFailingOpen"}', value: 1}
          - {labels: '{alertname="NodewakeWebhookFailingClosed"}', value: 1}
          - {labels: '{alertname="NodewakePodsMissedReview"}', value: 1}
          - {labels: '{alertname="NodewakeReviewErrors"}', value: 1}
      - {expr: ALERTS, eval_time: 1h, exp_samples: []}

  - name: lasting failures are seen although the webhook looks healthy
    interval: 1m
    input_series:
      - *registered
      - *synced
      - {series: 'apiserver_admission_webhook_fail_open_count{name="pods.nodewake.io"}', values: 1+1x120}
      - {series: 'apiserver_admission_webhook_rejection_count{name="gpu.nodewake.io", error_type="calling_webhook_error"}', values: 1+1x120}
      - {series: 'nodewake_pods_caught_up_total{pool="gpu"}', values: 1+1x120}
      - {series: 'nodewake_reviews_total{outcome="error"}', values: 1+1x120}
    promql_expr_test:
      - {expr: *firing, eval_time: 2h, exp_samples: *unrouted}

  - name: waking is in trouble
    interval: 1m
    input_series:
      - {series: nodewake_registration_in_step, values: 1x420}
      - {series: nodewake_sync_last_success_timestamp_seconds, values: 0+60x420}
      - {series: nodewake_wake_steering, values: 1x400 0x19}
      - {series: 'nodewake_wake_pool_healthy_groups{pool="gpu"}', values: 2x400 0x2 2 0x2 2 0x2 2 0x2 2 0x3}
      - {series: 'nodewake_wake_held_pods{pool="gpu"}', values: 2x420}
      - {series: 'nodewake_wake_failed_launches_total{nodegroup="p5", reason="QuotaExceeded"}', values: _x415 1x5}
      - {series: 'nodewake_wake_fallbacks_total{pool="gpu"}', values: 0+1x420}
      - {series: 'nodewake_wake_node_seconds_bucket{pool="gpu", le="600"}', values: 0+1x420}
      - {series: 'nodewake_wake_node_seconds_bucket{pool="gpu", le="900"}', values: 0+3x420}
      - {series: 'nodewake_wake_node_seconds_bucket{pool="gpu", le="+Inf"}', values: 0+3x420}
    promql_expr_test:
      - expr: *firing
        eval_time: 7h
        exp_samples:
          - {labels: '{alertname="NodewakePoolHasNoHealthyGroup"}', value: 1}
          - {labels: '{alertname="NodewakeLaunchesFailing"}', value: 1}
          - {labels: '{alertname="NodewakeFallingBack"}', value: 1}
          - {labels: '{alertname="NodewakeWakingSlow"}', value: 1}
          - {labels: '{alertname="NodewakePodsHeld"}', value: 1}
          - {labels: '{alertname="NodewakeNotSteering"}', value: 1}

  - name: an autoscaler that has never allowed steering raises no alert
    interval: 1m
    input_series:
      - *registered
      - *synced
      - {series: nodewake_wake_steering, values: 0x120}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 2h, exp_samples: []}

  - name: nothing runs
    interval: 1m
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="NodewakeWebhookDown"}', value: 1}
          - {labels: '{alertname="NodewakeSyncFailing"}', value: 1}

  - name: everything runs, badly
    interval: 1m
    input_series:
      - {series: nodewake_registration_in_step, values: 0x120}
      - {series: nodewake_sync_last_success_timestamp_seconds, values: 60x120}
      - {series: nodewake_inventory_timestamp_seconds, values: 0x120}
      - {series: nodewake_certificate_expiry_timestamp_seconds, values: 86400x120}
      - {series: nodewake_config_valid, values: 0x120}
      - {series: nodewake_provision_last_success_timestamp_seconds, values: 60x120}
      - {series: 'nodewake_sync_skipped_tags{nodegroup="gpu"}', values: 2x120}
      - {series: 'nodewake_sync_reverted_tags_total{nodegroup="gpu"}', values: 0+1x120}
    promql_expr_test:
      - expr: *firing
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="NodewakeRegistrationOutOfStep"}', value: 1}
          - {labels: '{alertname="NodewakeSyncFailing"}', value: 1}
          - {labels: '{alertname="NodewakeInventoryStale"}', value: 1}
          - {labels: '{alertname="NodewakeCertificateExpiring"}', value: 1}
          - {labels: '{alertname="NodewakeConfigInvalid"}', value: 1}
          - {labels: '{alertname="NodewakeProvisionFailing"}', value: 1}
          - {labels: '{alertname="NodewakeTagsSkipped"}', value: 1}
          - {labels: '{alertname="NodewakeTagsReverted"}', value: 1}
