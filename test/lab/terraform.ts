// Real Terraform and OpenTofu on a configuration that needs no provider, with a way to hold a run inside its lock.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, type ServerResponse } from 'node:http';
import { join } from 'node:path';
import { closeLater, freePort, tempDir } from './basics.ts';
import { type Process, start } from './process.ts';
import { program } from './programs.ts';
import { SPECGATE } from './sidecar.ts';
import { SWIFT_USERS } from './swift.ts';

export type TerraformCli = 'terraform-0.13' | 'terraform-1' | 'opentofu';

export interface TerraformOptions {
  env?: NodeJS.ProcessEnv;
  /** Runs the CLI under `specgate run` with these flags. */
  under?: string[];
}

export type Terraform = Awaited<ReturnType<typeof terraformProject>>;

export const swiftBackend = (container: string, more = '') =>
  `backend "swift" {\n container = "${container}"\n ${more}\n}`;

export const swiftEnv = (authUrl: string, { user, key } = SWIFT_USERS.tester) => ({
  OS_AUTH_URL: authUrl,
  OS_SWAUTH: 'true',
  OS_USERNAME: user,
  OS_PASSWORD: key,
});

/** The `skip` lines keep the CLI from asking AWS who it is. */
export const s3Backend = (bucket: string, more = '') => `backend "s3" {
  bucket = "${bucket}"
  key = "terraform.tfstate"
  region = "us-east-1"
  use_lockfile = true
  use_path_style = true
  skip_credentials_validation = true
  skip_requesting_account_id = true
  skip_metadata_api_check = true
  ${more}
}`;

export const s3Env = (endpoint: string, { user, key } = SWIFT_USERS.tester) => ({
  AWS_ENDPOINT_URL_S3: endpoint,
  AWS_ACCESS_KEY_ID: user,
  AWS_SECRET_ACCESS_KEY: key,
});

/** A folder of its own, as on one user's machine. Each apply stores the output `value`, from `-var value=...`. */
export async function terraformProject(cli: TerraformCli, backend: string, projectEnv: NodeJS.ProcessEnv = {}) {
  const folder = tempDir();
  // A run reads this data source while it holds the lock, so an answer that is held back keeps it there.
  const gate = { closed: false, waiting: [] as ServerResponse[] };
  const answer = (response: ServerResponse) =>
    response.end('{"version":4,"terraform_version":"0.13.7","serial":1,"lineage":"gate","outputs":{},"resources":[]}');
  const server = createServer((_request, response) => {
    if (gate.closed) gate.waiting.push(response);
    else answer(response);
  });
  const port = await freePort();
  closeLater(server);
  await once(server.listen(port, '127.0.0.1'), 'listening');
  writeFileSync(
    join(folder, 'main.tf'),
    `terraform {\n${backend}\n}
variable "value" { default = "none" }
data "terraform_remote_state" "gate" {
  backend = "http"
  config = { address = "http://127.0.0.1:${port}/gate" }
}
output "value" { value = var.value }
`,
  );
  writeFileSync(join(folder, 'cli.tfrc'), 'disable_checkpoint = true\n');
  const quiet = {
    HOME: folder,
    TF_CLI_CONFIG_FILE: join(folder, 'cli.tfrc'),
    TF_CLI_ARGS: '-no-color',
    TF_INPUT: '0',
    TF_IN_AUTOMATION: '1',
    CHECKPOINT_DISABLE: '1',
    AWS_EC2_METADATA_DISABLED: 'true',
  };

  function begin(args: string[], { env, under }: TerraformOptions = {}) {
    const command = [program(cli), ...args];
    const [file, ...rest] = under ? [process.execPath, SPECGATE, 'run', ...under, '--', ...command] : command;
    // Terraform 0.13 puts TF_CLI_ARGS before the name of a subcommand, where it is not understood.
    const plain = ['workspace', 'state', 'force-unlock'].includes(args[0]) && { TF_CLI_ARGS: '' };
    return start(file, rest, { cwd: folder, input: '', env: { ...quiet, ...plain, ...projectEnv, ...env } });
  }

  async function finish(started: Process) {
    const code = await started.exited;
    return { code, stdout: started.stdout, stderr: started.stderr };
  }

  const applyArgs = (value: string, args: string[]) => ['apply', '-auto-approve', '-var', `value=${value}`, ...args];
  const run = (args: string[], options?: TerraformOptions) => finish(begin(args, options));
  return {
    folder,
    start: begin,
    run,
    async must(args: string[], options?: TerraformOptions) {
      const { code, stdout, stderr } = await run(args, options);
      if (code !== 0) throw new Error(`${cli} ${args.join(' ')} exited ${code}\n${stdout}${stderr}`);
      return stdout.trim();
    },
    apply: (value: string, args: string[] = [], options?: TerraformOptions) => run(applyArgs(value, args), options),
    /** Starts an apply that stops once it has the lock, and has not written the state yet. */
    heldApply(value: string, args: string[] = [], options?: TerraformOptions) {
      gate.closed = true;
      const started = begin(applyArgs(value, args), options);
      const isInside = () => gate.waiting.length > 0;
      return {
        process: started,
        isInside,
        inside: () => started.until('the run to hold its lock', isInside, 80_000),
        /** Lets it go on, and resolves when it has ended. */
        finish() {
          gate.closed = false;
          for (const response of gate.waiting.splice(0)) answer(response);
          return finish(started);
        },
      };
    },
  };
}
