// Exports each record as an OTLP log record. The logs SDK is loaded only when there is a collector to export to.
import { ROOT_CONTEXT, trace, TraceFlags } from '@opentelemetry/api';
import { BatchLogRecordProcessor, LoggerProvider } from '@opentelemetry/sdk-logs';
import { ExportHealth, exportsAtOnce } from './export-health.ts';
import { logExporter } from './exporters.ts';
import type { LogSettings, Origin } from './otel-env.ts';
import type { ChangeRecord } from './record.ts';
import { attributesOf, logLevel, summary } from './views.ts';

const SEVERITIES = {
  info: { severityNumber: 9, severityText: 'INFO' },
  warn: { severityNumber: 13, severityText: 'WARN' },
};

export interface OtlpLogs {
  readonly exportRecord: (record: ChangeRecord) => void;
  flush(limitMs: number): Promise<void>;
}

export async function startLogs({ resource, version, log }: Origin, { target, batch }: LogSettings): Promise<OtlpLogs> {
  const health = new ExportHealth(target, log);
  const exporter = await logExporter(target, { ...health.options, concurrencyLimit: exportsAtOnce(batch) });
  health.observe(exporter);
  const provider = new LoggerProvider({ resource, processors: [new BatchLogRecordProcessor({ ...batch, exporter })] });
  const logger = provider.getLogger('specgate', version);
  return {
    exportRecord(record) {
      const { traceId, spanId, time, seq, waitMs, upstreamMs } = record;
      logger.emit({
        eventName: 'specgate.record',
        timestamp: new Date(time),
        ...SEVERITIES[logLevel(record)],
        body: summary(record),
        attributes: Object.assign(attributesOf(record), {
          'specgate.seq': seq,
          'specgate.wait_ms': waitMs,
          'specgate.upstream_ms': upstreamMs,
        }),
        context:
          traceId && spanId
            ? trace.setSpanContext(ROOT_CONTEXT, { traceId, spanId, traceFlags: TraceFlags.NONE })
            : ROOT_CONTEXT,
      });
    },
    flush: (limitMs) => health.finish(provider.shutdown(), limitMs),
  };
}
