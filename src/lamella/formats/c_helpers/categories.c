/* From a category's text to its code. `table/spellings.py` and `features/keys.py` do this in Python. */


typedef struct { const char *text; int32_t code; } Level;


/* Some bytes of a text, and their plain form: in lower case, and with no wide letters or curly quotes. */
typedef struct { const char *typed; const char *plain; } Fold;


typedef struct { char text[512]; size_t length; } Spelling;


static void append(Spelling *spelling, char byte)
{
    int after_space = !spelling->length || spelling->text[spelling->length - 1] == ' ';
    if ((byte != ' ' || !after_space) && spelling->length + 1 < sizeof spelling->text)
        spelling->text[spelling->length++] = byte;
    spelling->text[spelling->length] = 0;
}


/* It spells "03", "3.0" and "3,00" as "3". It gives 0 if the text is no such number. */
static int as_number(const char *text, Spelling *spelling)
{
    const char *whole = text + (*text == '-');
    const char *mark = whole + strspn(whole, "0123456789");
    const char *end = *mark == '.' || *mark == ',' ? mark + 1 + strspn(mark + 1, "0123456789") : mark;
    if (mark == whole || end == mark + 1 || *end)
        return 0;
    while (*whole == '0' && whole + 1 < mark)
        whole++;
    while (end > mark && (end[-1] == '0' || end == mark + 1))
        end--;
    if (*text == '-' && (*whole != '0' || end > mark))
        append(spelling, '-');
    for (; whole < end; whole++)
        append(spelling, whole == mark ? '.' : *whole);
    return 1;
}


/* One spelling for texts that differ only in letter case, spacing, leading zeros or a last full stop. */
static const char *loosely(const char *text, const Fold *folds, Spelling *spelling)
{
    char *end;
    spelling->text[spelling->length = 0] = 0;
    if (as_number(text, spelling))
        return spelling->text;
    while (*text) {
        const Fold *fold = folds;
        int is_ascii = !((text[0] | text[1]) & 0x80);
        while (!is_ascii && fold->typed && strncmp(text, fold->typed, strlen(fold->typed)))
            fold++;
        if (!is_ascii && fold->typed) {
            for (const char *plain = fold->plain; *plain; plain++)
                append(spelling, *plain);
            text += strlen(fold->typed);
        } else {
            append(spelling, *text >= 'A' && *text <= 'Z' ? *text + 32 : *text >= 9 && *text <= 13 ? ' ' : *text);
            text++;
        }
    }
    end = spelling->text + spelling->length;
    if (end > spelling->text && end[-1] == ' ')
        *--end = 0;
    if (end > spelling->text + 1 && end[-1] == '.' && ((end[-2] >= 'a' && end[-2] <= 'z') || end[-2] & 0x80))
        *--end = 0;
    return spelling->text;
}


static int32_t listed_code(const char *text, const Level *levels)
{
    while (levels->text && strcmp(levels->text, text))
        levels++;
    return levels->text ? levels->code : -1;
}


/* NaN for a gap, and -1 for a value that is not known under any spelling. */
static double category_code(const char *text, const Level *exact, const Level *loose, const Fold *folds)
{
    Spelling spelling;
    int32_t code;
    if (!text || !*text)
        return NAN;
    code = listed_code(text, exact);
    return code >= 0 ? code : listed_code(loosely(text, folds, &spelling), loose);
}


/* MurmurHash3 (Appleby, 2011) in 32 bits, with the seed 0. */
static uint32_t murmur_hash(const char *text)
{
    size_t length = strlen(text);
    uint32_t hash = 0;
    for (size_t start = 0; start < length; start += 4) {
        uint32_t block = 0;
        for (size_t i = 0; i < 4 && start + i < length; i++)
            block |= (uint32_t)(unsigned char)text[start + i] << 8 * i;
        block *= 0xCC9E2D51u;
        hash ^= (block << 15 | block >> 17) * 0x1B873593u;
        if (start + 4 <= length)
            hash = (hash << 13 | hash >> 19) * 5 + 0xE6546B64u;
    }
    hash ^= (uint32_t)length;
    hash = (hash ^ hash >> 16) * 0x85EBCA6Bu;
    hash = (hash ^ hash >> 13) * 0xC2B2AE35u;
    return hash ^ hash >> 16;
}


/* For a category of many values: 0 for a gap, and -1 for a value that is not known under any spelling. */
static int64_t value_key(const char *text, const uint32_t *hashes, const int32_t *keys, int32_t count, const Fold *folds)
{
    Spelling spelling;
    int32_t place;
    if (!text || !*text)
        return 0;
    place = place_of_hash(murmur_hash(text), hashes, count);
    if (place < 0)
        place = place_of_hash(murmur_hash(loosely(text, folds, &spelling)), hashes, count);
    return place < 0 ? -1 : keys[place];
}


/* The day's number among those of training, or -1. */
static int64_t day_key(double days, int32_t first, int32_t count)
{
    return days >= first && days < first + count ? (int64_t)floor(days) - first : -1;
}


/* One code for two keys, of which the second is below `count`. */
static int64_t combined(int64_t code, int64_t key, int64_t count)
{
    return code < 0 || key < 0 ? -1 : code * count + key;
}
