{{- /* What values.schema.json cannot see or explain: the job's keys, the release's name, and pairs of values. */}}
{{- $job := fromYaml .Values.job }}
{{- with $job.Error }}
{{- fail (printf "job: it must be a job file's text, as --set-file job=job.yaml gives it: %s" .) }}
{{- end }}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,29}$" .Release.Name) }}
{{- fail "the release's name is part of host names: begin with a letter, and use at most 30 letters, digits and -" }}
{{- end }}

{{- if not (or .Values.storage.url .Values.storage.claim) }}
{{- fail "storage: set storage.claim to a ReadWriteMany claim, or storage.url" }}
{{- else if and (ne .Values.joiner.cluster "none") (not .Values.storage.claim) }}
{{- fail "storage.claim: the joiner needs one for its checkpoints" }}
{{- end }}

{{- $stream := $job.stream }}
{{- $follows := not (kindIs "invalid" $stream) }}
{{- if kindIs "map" $stream }}{{ $follows = dig "follow" true $stream }}{{ end }}
{{- if and (eq .Values.mode "online") (not $follows) }}
{{- fail "mode: `online` needs a job that follows a stream; add `stream: {topic: examples}` and `sync: {every: 1s}`" }}
{{- else if and (eq .Values.mode "batch") $follows }}
{{- fail "mode: this job follows a `stream` and would never end; set mode=online" }}
{{- end }}
{{- $hasBrokers := or .Values.kafka.brokers .Values.envFromSecrets .Values.env.MONOLITH_KAFKA_BROKERS }}
{{- $trainingNeedsThem := and $follows (not (and (kindIs "map" $stream) $stream.brokers)) }}
{{- if and (not $hasBrokers) (or $trainingNeedsThem (ne .Values.joiner.cluster "none") .Values.dump.url .Values.rankers.logFeatures) }}
{{- fail "kafka.brokers: give HOST:PORT,... of your Kafka" }}
{{- end }}

{{- $path := $job.data }}
{{- if kindIs "map" $path }}{{ $path = $path.path }}{{ end }}
{{- $path = .Values.data | default $path | default "" | toString }}
{{- if and (or $path (not $job.stream)) (not (regexMatch "^/|://" $path)) }}
{{- fail (printf "data: Pods cannot find the job's data.path %q; set `data` to a path under /shared, or a URL" $path) }}
{{- end }}
{{- range $side := list "items" "users" }}
{{- $section := get $job $side }}
{{- if kindIs "map" $section }}
{{- $path := get $.Values $side | default $section.path | default "" | toString }}
{{- if not (regexMatch "^/|://" $path) }}
{{- fail (printf "%s: Pods cannot find the job's %s.path %q; set `%s` to a path under /shared, or a URL" $side $side $path $side) }}
{{- end }}
{{- end }}
{{- end }}
{{- if gt (int .Values.rankers.minReplicas) (int .Values.rankers.maxReplicas) }}
{{- fail "rankers.minReplicas: it is above rankers.maxReplicas" }}
{{- end }}
