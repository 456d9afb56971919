import { useState } from 'preact/hooks';
import type { Result } from '../../api/sql';
import { countOf } from '../../format';
import { saveFile } from '../../save-file';
import { Button } from '../../ui/Button';
import { ProblemCallout } from '../../ui/Callout';
import { Dialog } from '../../ui/Dialog';
import { useAction } from '../../ui/hooks';
import { toCsv, toJson } from './encode';

export function Downloads({ result }: { result: Result }) {
  return (
    <>
      <Download result={result} format="CSV" encode={toCsv} />
      <Download result={result} format="JSON" encode={toJson} />
    </>
  );
}

interface Props {
  result: Result;
  format: string;
  encode: (result: Result) => Promise<Blob>;
}

function Download({ result, format, encode }: Props) {
  const [isAsking, setAsking] = useState(false);
  const { length } = result.rows;
  const download = useAction(async () => {
    setAsking(false);
    const name = result.stoppedAt ? `result-first-${length}-rows` : 'result';
    saveFile(`${name}.${format.toLowerCase()}`, await encode(result));
  });
  const action = (
    <Button look="primary" onClick={download.start}>
      Download the first {countOf(length, 'row')}
    </Button>
  );
  return (
    <>
      <Button
        look="quiet"
        icon="download"
        label={`Download as ${format}`}
        isBusy={download.isBusy}
        onClick={result.stoppedAt ? () => setAsking(true) : download.start}
      >
        {format}
      </Button>
      <ProblemCallout problem={download.problem} />
      {isAsking && (
        <Dialog title="This is only a part of the result" action={action} onClose={() => setAsking(false)}>
          <p>The statement has more rows than the console reads. To get them all, use the shell or another client.</p>
        </Dialog>
      )}
    </>
  );
}
