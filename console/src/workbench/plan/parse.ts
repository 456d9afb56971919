import type { Result } from '../../api/sql';

export interface PlanNode {
  name: string;
  /** Such as the table, the filter and the keys. */
  settings: string;
  metrics: Map<string, string>;
  inputs: PlanNode[];
}

const PHYSICAL_PLANS = ['physical_plan', 'Plan with Metrics'];
const SECONDS: Partial<Record<string, number>> = { ns: 1e-9, µs: 1e-6, ms: 1e-3, s: 1 };

function nodeOf(line: string): PlanNode {
  const [, description = line, metrics = ''] = /^(.*), metrics=\[(.*)]$/.exec(line) ?? [];
  const [, name = description, settings = ''] = /^(\w+):? *(.*)$/.exec(description) ?? [];
  const pairs = [...metrics.matchAll(/(\w+)=(.*?)(?=, \w+=|$)/g)].map(
    ([, key = '', value = '']) => [key, value] as const,
  );
  return { name, settings, metrics: new Map(pairs), inputs: [] };
}

/** The physical plan, if this is the result of EXPLAIN. Each of its lines is indented by two spaces under its consumer. */
export function planOf({ columns, rows }: Result): PlanNode | undefined {
  if (columns.map(({ name }) => name).join() !== 'plan_type,plan') return undefined;
  const [, text] =
    rows.map((row) => JSON.parse(row) as unknown[]).find(([type]) => PHYSICAL_PLANS.includes(String(type))) ?? [];
  if (typeof text !== 'string') return undefined;
  const path: PlanNode[] = [];
  for (const line of text.split('\n').filter((each) => each.trim())) {
    const depth = line.search(/\S/) / 2;
    const [consumer, previous] = [path[depth - 1], path.at(-1)];
    if (previous && !consumer) {
      // A literal with a line break in it continues here.
      previous.settings += `\n${line}`;
      continue;
    }
    const node = nodeOf(line.trim());
    consumer?.inputs.push(node);
    path.splice(depth, Infinity, node);
  }
  return path[0];
}

export function secondsOf({ metrics }: PlanNode): number {
  const [, amount = 0, unit = ''] = /^([\d.]+)(\D+)$/.exec(metrics.get('elapsed_compute') ?? '') ?? [];
  return Number(amount) * (SECONDS[unit] ?? 0);
}

export const totalSeconds = (node: PlanNode): number =>
  node.inputs.reduce((sum, input) => sum + totalSeconds(input), secondsOf(node));
