import { listTypes } from '../api/catalogs';
import { useLoad } from '../ui/hooks';

/** Gives the title of a type of catalog, or its key while that is not known. */
export function useTypeTitle(): (type: string) => string {
  const types = useLoad(listTypes).value;
  return (type) => types?.find((each) => each.type === type)?.title ?? type;
}
