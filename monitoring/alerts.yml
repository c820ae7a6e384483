# Prometheus alert rules over the metrics of prometheus-sql-exporter.yml.
#
# A standby runs no workers and repeats its primary's backlog, so most rules leave it out. Its
# certificate is still watched, since a promotion will need it.

groups:
  - name: semsg
    rules:
      - alert: SemsgLagging
        expr: >-
          sql_semsg_lag_seconds > 300
          unless on (instance, host, database) sql_semsg_standby == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.kind }} {{ $labels.name }} of {{ $labels.database }} is
            {{ $value | humanizeDuration }} behind. See semsg.status.

      # A subscription's backlog waits at the broker, so its lag stays 0 while it is cut off.
      - alert: SemsgNotFlowing
        expr: >-
          sum without (state) (sql_semsg_state{state=~"connecting|down|stalled"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.kind }} {{ $labels.name }} of {{ $labels.database }} is cut off or stalled.
            See semsg.status.

      - alert: SemsgDeadLetters
        expr: >-
          sql_semsg_dead_letters > 0
          unless on (instance, host, database) sql_semsg_standby == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.kind }} {{ $labels.name }} of {{ $labels.database }} has {{ $value }} dead
            letters. See semsg.dead_letters.

      - alert: SemsgWorkerStopped
        expr: >-
          sql_semsg_worker_running == 0
          unless on (instance, host, database) (sql_semsg_standby == 1 or sql_semsg_paused == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            The {{ if eq $labels.kind "route" }}publisher{{ else }}applier{{ end }} of
            {{ $labels.database }} is not running. See semsg.diagnose().

      - alert: SemsgPaused
        expr: >-
          sql_semsg_paused == 1
          unless on (instance, host, database) sql_semsg_standby == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: semsg is paused in {{ $labels.database }}. See semsg.status.

      - alert: SemsgCertificateExpiring
        expr: sql_semsg_expiry_timestamp_seconds{part="certificate"} - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: The certificate of {{ $labels.database }} has less than 14 days left.

      - alert: SemsgRevocationListExpiring
        expr: sql_semsg_expiry_timestamp_seconds{part="ca_dir"} - time() < 12 * 3600
        labels: {severity: warning}
        annotations:
          summary: >-
            A revocation list of {{ $labels.database }} has less than 12 hours left.
            See semsg.diagnose().

      - alert: SemsgIdentityUnusable
        expr: sql_semsg_identity_ok == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            The {{ $labels.part }} of {{ $labels.database }} cannot be used. See semsg.diagnose().

      # The exporter goes on serving its last values when it cannot reach a database.
      - alert: SemsgMetricsStale
        expr: >-
          time() - sql_semsg_collected_timestamp_seconds > 300
          or absent(sql_semsg_collected_timestamp_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The metrics of semsg are old or missing, so its other alerts cannot fire.
