import { SQLDialect } from '@codemirror/lang-sql';

export const { language } = SQLDialect.define({
  doubleDollarQuotedStrings: true,
  identifierQuotes: '"`',
  keywords:
    'all analyze and anti any as asc at attach between by cascade case cast catalog catalogs copy create cross ' +
    'current describe desc detach distinct drop else end escape except exclude exists explain filter first ' +
    'following for from full group having if ilike in inner insert intersect interval into is join last lateral ' +
    'left like limit natural not nulls of offset on or order outer over partition partitioned preceding purge ' +
    'qualify recursive refresh replace reset right schema schemas secret secrets select semi set show table ' +
    'tables temp temporary test then to unbounded union unnest use using values view when where window with',
  types:
    'array bigint blob boolean date decimal double fixed float hugeint int integer map smallint struct time ' +
    'timestamp timestamp_ns timestamptz timestamptz_ns tinyint uuid varchar',
});
