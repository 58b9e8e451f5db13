/** The fields that the UI reads, as the gateway's JSON has them. protos/ describes each. */

export type Counters = Record<string, number>;

export interface Label {
  key: string;
  value: string;
}

export interface Build {
  command: string;
  directory: string;
  exit_status: number;
  is_interrupted: boolean;
  is_profiled: boolean;
  core_count: number;
  command_count: number;
  hit_count: number;
  miss_count: number;
  uncached_count: number;
  time_saved_ns: number;
  phase_profile: Counters | null;
}

export interface Run {
  id: string;
  labels: Label[];
  created_unix_ns: number;
  total_events: number;
  total_samples: number;
  truncated: boolean;
  duration_ns: number;
  thread_count: number;
  function_count: number;
  sources: { name: string; format: string }[];
  binaries: { name: string }[];
  sampled_events: { name: string }[];
  warnings: string[];
  build: Build | null;
}

export interface Thread {
  id: number;
  name: string;
  process_name: string;
}

export interface Location {
  symbol: string;
  file: string;
  line: number;
}

export interface RunContents {
  run: Run;
  threads: Thread[];
  functions: Location[];
  events: { t_ns: number; thread_index: number; function_index: number; kind: string }[];
}

export interface FunctionTotals extends Location {
  function_index: number;
  path: string;
  binary: string;
  calls: number;
  self_ns: number;
  inclusive_ns: number;
  p50_ns: number;
  p99_ns: number;
  max_ns: number;
  self_samples: number;
}

export interface Top {
  total_ns: number;
  functions: FunctionTotals[];
}

export interface Edge {
  caller_index: number;
  callee_index: number;
  inclusive_ns: number;
}

export interface Lane {
  thread_index: number;
  start_ns: number[];
  end_ns: number[];
  depths: number[];
  function_indexes: number[];
}

export interface Cause {
  text: string;
}

export interface Command {
  index: number;
  id: string;
  name: string;
  tool: string;
  output: string;
  action: string;
  outcome: string;
  cause: Cause | null;
  exit_status: number;
  start_ns: number;
  duration_ns: number;
  lane: number;
  cpu_ns: number;
  peak_bytes: number;
  time_saved_ns: number;
}

export interface Advice {
  evidence: string;
  explanation: string;
  change: string;
  max_saving_ns: number;
}

export interface BuildReport {
  run: Run & { build: Build };
  wall_ns: number;
  hit_rate: number;
  busy_share: number;
  lane_count: number;
  critical_path_ns: number;
  profile_count: number;
  causes: { cause: Cause; count: number; duration_ns: number }[];
  critical_path: Command[];
  headers: { path: string; compile_count: number; compile_ns: number }[];
  advice: Advice[];
  commands: Command[];
}

export interface CommandChange {
  name: string;
  base_outcome: string;
  outcome: string;
  base_duration_ns: number;
  duration_ns: number;
  cause: Cause | null;
}

export interface Profile {
  id: string;
  command: string;
  host: string;
  start_unix_ns: number;
  duration_ns: number;
  is_live: boolean;
  process_count: number;
  killed_count: number;
  allocated_bytes: number;
  retained_bytes: number;
  peak_bytes: number;
  run_id: string;
}

export interface Frame {
  function: string;
  module: string;
}

export interface Bytes {
  allocated_bytes: number;
  retained_bytes: number;
  peak_bytes: number;
}

export interface Stack extends Bytes {
  frames: Frame[];
}

export interface Process extends Bytes {
  pid: number;
  command: string;
  program: string;
  start_unix_ns: number;
  state: string;
  warnings: string[];
  mapped_peak_bytes: number;
  timeline: { time_ns: number; retained_bytes: number; mapped_bytes: number }[];
  stacks: Stack[];
  mapped_stacks: Stack[];
  is_continuation: boolean;
}

export interface StackChange {
  frames: Frame[];
  base_bytes: number;
  bytes: number;
  change_bytes: number;
  error_bytes: number;
}

export interface Reservation {
  label: string;
  size_bytes: number;
  is_admitted: boolean;
  age_ns: number;
}

export interface GpuStats {
  budget_bytes: number;
  free_bytes: number;
  reserved_bytes: number;
  blob_bytes: number;
  live_bytes: number;
  peak_bytes: number;
  blob_count: number;
  blob_hit_count: number;
  session_count: number;
  uploaded_bytes: number;
  downloaded_bytes: number;
  submissions: number;
  reservations: Reservation[];
}

export interface Blob {
  digest: string;
  size_bytes: number;
  is_pinned: boolean;
  is_in_use: boolean;
  hit_count: number;
  idle_ns: number;
}

export interface Stats {
  cache: {
    size_bytes: number;
    max_size_bytes: number;
    remote_hit_count: number;
    uncached: { description: string; count: number }[];
  } | null;
  store: {
    backend: string;
    action_hit_count: number;
    action_miss_count: number;
    read_bytes: number;
    written_bytes: number;
    size_bytes: number;
    max_size_bytes: number;
  } | null;
  trace: { run_count: number; run_bytes: number } | null;
  heap: { profile_count: number; profile_bytes: number; killed_process_count: number } | null;
  gpu: GpuStats | null;
}

export interface Instance {
  service: string;
  address: string;
  health: string;
  error: string;
  latency_ns: number;
  server: { version: string; host: string; uptime_ns: number; resident_bytes: number } | null;
  stats: Stats | null;
  blobs: Blob[];
}

export interface Overview {
  unix_ns: number;
  hit_rate: number;
  time_saved_ns: number;
  uncached_count: number;
  phase_profile: Counters | null;
  totals: Stats | null;
  visitors: { build_count: number; machine_count: number } | null;
  instances: Instance[];
}
